"""promtool runs each alert against series of a sick fleet, and all of them against a sound one."""

import json
import re
import subprocess
from pathlib import Path

import pytest

RULES = Path(__file__).parents[2] / "deploy/monitoring/rules.yaml"
AT = 'worker="w",engine="e",version="v",region="r"'

pytestmark = pytest.mark.usefixtures("prometheus_installed")


def rising(step):
    return f"0+{step}x30"


def steady(value):
    return f"{value}x30"


SOUND = {
    'up{job="antiphon"}': steady(1),
    "antiphon_media_up": steady(1),
    f"antiphon_frames_total{{{AT}}}": rising(30_000),
    f'antiphon_late_frames_total{{{AT},cause="worker"}}': rising(20),
    f'antiphon_worker_outlier{{{AT},measure="link"}}': steady(0),
    f"antiphon_ended_sessions_total{{{AT}}}": rising(200),
    f"antiphon_failed_sessions_total{{{AT}}}": rising(1),
    'antiphon_refusals_total{cause="media"}': steady(7),
    f"antiphon_slots{{{AT}}}": steady(64),
    f"antiphon_free_slots{{{AT}}}": steady(8),
    'antiphon_moderation_checks_total{outcome="passed"}': rising(100),
    'antiphon_moderation_checks_total{outcome="failed"}': rising(1),
} | {
    f'antiphon_{name}_seconds_bucket{{{AT},{label},le="{end}"}}': rising(100)
    for name, label in (("reply", 'stage="total"'), ("delay", 'source="delegation"'))
    for end in ("1.0", "60.0", "+Inf")
}
# Each alert, with a pattern for the one series that is to set it off, and that one's values.
SICK = {
    "GatewayDown": ("^up", steady(0)),
    "MediaDown": ("media_up", steady(0)),
    "LateFrames": ("late_frames", rising(40)),
    "WorkerFarWorseThanPeers": ("outlier", steady(1)),
    "SessionsFailing": ("failed_sessions", rising(3)),
    "RefusingCalls": ("refusals", rising(1)),
    "FewFreeSlots": ("free_slots", steady(6)),
    "SlowReplies": ('reply.*le="1.0"', rising(50)),
    "SlowDelegation": ('delegation.*le="1.0"', rising(50)),
    "ModerationDown": ('outcome="failed"', rising(50)),
}


def case(series, firing):
    expected = [{"labels": f'{{alertname="Antiphon{name}"}}', "value": 1} for name in firing]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "25m", "exp_samples": expected}],
    }


def test_each_alert_fires_for_its_own_fault_and_no_other(tmp_path):
    assert re.findall(r"alert: Antiphon(\w+)", RULES.read_text()) == list(SICK)
    cases = [case(SOUND, [])]
    for alert, (pattern, values) in SICK.items():
        [name] = filter(re.compile(pattern).search, SOUND)
        cases.append(case(SOUND | {name: values}, [alert]))
    (path := tmp_path / "cases.yaml").write_text(
        json.dumps({"rule_files": [str(RULES)], "tests": cases})
    )
    subprocess.run(["promtool", "test", "rules", path], check=True, timeout=120)
