"""The scorer. No test runs the held-out set, so that nothing comes to be fitted to it."""

from load.delegation.decisions import score

HALF_MISLABELLED = """
[[business]]
name = "bank"
instructions = "You answer the phone for a bank."
delegate = ["What is my account balance?", "Hello, how are you?", "Tell me a joke."]
local = [["Hi.", "Hello.", "Tell me a story."], "Please freeze my card."]
[business.tools]
account = "Looks up the customer's balance, and freezes their card."
"""


def test_misses_and_false_alarms_are_counted_apart(tmp_path):
    (path := tmp_path / "cases.toml").write_text(HALF_MISLABELLED)
    counts = {"delegate": 3, "local": 2, "misses": 2, "false_alarms": 1}
    assert score(path) == [{"business": "bank", **counts}]
