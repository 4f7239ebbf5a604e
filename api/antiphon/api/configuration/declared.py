"""Every ANTIPHON_* variable. The code that uses one reads it from the environment itself."""

from dataclasses import dataclass
from typing import Literal

from antiphon.api.configuration import kinds
from antiphon.api.safety.policy import ACTIONS

PREFIX = "ANTIPHON_"


@dataclass(frozen=True)
class Setting:
    """`name` is the key in a configuration file, and in capitals the variable's ending.

    A `secret` is never shown. What is `local` differs from one machine to the next, and so is no
    part of a fingerprint.
    """

    name: str
    used_by: Literal["gateway", "worker", "both"]
    kind: kinds.Kind = str
    default: str = ""
    secret: bool = False
    local: bool = False

    @property
    def variable(self) -> str:
        return PREFIX + self.name.upper()


_DECLARED = (
    Setting("config", "both", local=True),
    Setting("data_dir", "both", local=True),
    Setting("database_url", "both", kinds.database_url, secret=True, local=True),
    Setting("link_secret", "both", secret=True),
    Setting("tls", "gateway", kinds.one_of("proxy", "none")),
    Setting("api_key", "gateway", secret=True),
    Setting("operator_key", "gateway", secret=True),
    Setting("metrics_key", "gateway", secret=True),
    Setting("media_load_percent", "gateway", kinds.whole(0, 100), "50"),
    Setting("log_format", "both", kinds.one_of("text", "json"), "text"),
    Setting("log_level", "both", kinds.one_of("info", "warning", "error"), "warning"),
    Setting("encryption_key", "gateway", kinds.items, secret=True),
    Setting("recordings", "gateway"),
    Setting("webhook_allow", "gateway", kinds.items),
    Setting("backend_url", "gateway", kinds.items),
    Setting("backend_key", "gateway", secret=True),
    # Its entries may hold keys.
    Setting("backend_models", "gateway", kinds.json_object, secret=True),
    Setting("backend_timeout_s", "gateway", kinds.number, "30"),
    Setting("moderation_url", "gateway", kinds.url),
    Setting("moderation_key", "gateway", secret=True),
    Setting("moderation_model", "gateway"),
    Setting("moderation_actions", "gateway", kinds.json_choices(*ACTIONS)),
    Setting("moderation_when_down", "gateway", kinds.one_of("continue", "close"), "continue"),
    Setting("stripe_key", "gateway", secret=True),
    Setting("stripe_webhook_secret", "gateway", kinds.items, secret=True),
    Setting("stripe_url", "gateway"),
    Setting("region", "both", default="default", local=True),
    Setting("worker_version", "worker", local=True),
    Setting("device", "worker", kinds.one_of("cpu", "cuda")),
    Setting("model_dir", "worker", local=True),
    Setting("recogniser", "worker"),
    Setting("voices", "worker"),
    Setting("voice_dir", "worker", local=True),
    Setting("language_model", "worker"),
    Setting("language_model_speaks", "worker", kinds.items, "en"),
    Setting("language_model_url", "worker", kinds.url),
    Setting("language_model_key", "worker", secret=True),
    Setting("history_tokens", "worker", kinds.whole(256, 12_288), "2048"),
    Setting("native_model", "worker"),
    Setting("native_window", "worker", kinds.number),
    Setting("native_cache_bits", "worker", kinds.one_of("8", "16"), "16"),
)

SETTINGS = {setting.name: setting for setting in _DECLARED}
