"""A moderation endpoint on loopback, which flags a text by the words in it."""

from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from tests.api.tools.hook import Answer

# Each word that is flagged, and as what.
WORDS = {"brawl": "violence", "fraud": "illicit", "menace": "harassment/threatening"}
_CATEGORIES = [field.alias or name for name, field in Categories.model_fields.items()]


def moderate(request):
    def result(text):
        found = {category for word, category in WORDS.items() if word in text.lower()}
        return {
            "flagged": bool(found),
            "categories": {name: name in found for name in _CATEGORIES},
            "category_scores": {name: float(name in found) for name in _CATEGORIES},
            "category_applied_input_types": {name: ["text"] for name in _CATEGORIES},
        }

    results = [result(text) for text in request.event["input"]]
    body = {"id": "modr-1", "model": "omni-moderation-latest", "results": results}
    ModerationCreateResponse.model_validate(body)
    return Answer(body)
