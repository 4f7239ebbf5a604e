"""`antiphon-composed`: recognition, a language model and synthesis under one floor policy."""

import os

# These libraries read their switches on import, and nothing of ours may phone home.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# NumPy only sees small arrays here, and its threads would take the cores from the models.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
