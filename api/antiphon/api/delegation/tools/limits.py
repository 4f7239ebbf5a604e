"""The limits that a tool can meet. docs/tools.md lists them."""

MAX_TOOLS = 128
MAX_DESCRIPTION_CHARS = 4_096
MAX_URL_CHARS = 2_048
MAX_SCHEMA_BYTES = 32 << 10
MAX_ARGUMENTS_BYTES = 64 << 10
MAX_REPLY_BYTES = 64 << 10
# Of a 4xx reply, or a posted error.
MAX_DETAILS_BYTES = 2 << 10
CHECK_CPU_S = 0.25

DEFAULT_TIMEOUT_MS = 20_000
MAX_TIMEOUT_MS = 120_000
DEFAULT_RESULT_TIMEOUT_MS = 120_000
MAX_RESULT_TIMEOUT_MS = 600_000
RETRY_DELAYS_S = (0.2, 0.8)

DEFAULT_OVERLAP_S = 24 * 60 * 60
MAX_OVERLAP_S = 7 * 24 * 60 * 60

MAX_OPEN_CALLS = 1_024
MAX_OPEN_CALLS_PER_PROJECT = 256

RETENTION_S = 30 * 24 * 60 * 60
# With `store: false`, an output is held this long, for a delegation that is taken up again.
UNKEPT_OUTPUT_S = 60
