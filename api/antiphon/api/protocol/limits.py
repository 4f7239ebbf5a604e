"""The limits that a client can meet. docs/protocol.md lists them."""

# Room for the longest fixture in base64.
MAX_MESSAGE_BYTES = 2 << 20
# Events without audio are parsed in full, which must take well under a frame.
MAX_COMMAND_BYTES = 512 << 10
MAX_COMMAND_BRACKETS = 16_384
# A longer message is not even read, so its connection cannot go on.
MAX_SKIPPED_BYTES = 8 << 20

# Only a worker can count tokens. These allow for any text within the official token limits.
MAX_INSTRUCTIONS_CHARS = 100_000
MAX_HISTORY_CHARS = 50_000
MAX_APPEND_CHARS = 4_000
MAX_HISTORY_MESSAGES = 128
MAX_NAME_CHARS = 512
MAX_ALLOWED_EVENTS = 256
MAX_OPEN_FIELDS = 64
MAX_METADATA_BYTES = 4_096
MAX_SESSION_TOOLS = 128
MAX_TOOLS_BYTES = 128 << 10
MAX_HEADERS_BYTES = 8 << 10
MAX_QUESTIONS = 32
MAX_CHOICES = 128
# In a list of questions, or a decision item.
MAX_JSON_BRACKETS = 1_024
MAX_CONTENT_PARTS = 64
MAX_SDP_CHARS = 64 << 10
MAX_SDP_SECTIONS = 16
MAX_SDP_LINES = 1_024

# In each hour of a session. Rules are kept for good, so they count for all of it too.
MAX_APPENDS = 4_096
MAX_PENDING_APPENDS = 64
MAX_FIXTURE_S = 30
MAX_BACKLOG_S = 30
MAX_GAIN_DB = 12

MAX_OPEN_DELEGATIONS = 8
# Of those that have ended, a client may still name this many.
MAX_PAST_DELEGATIONS = 256
MAX_TOOL_ROUNDS = 10
MAX_PARALLEL_CALLS = 32
MAX_QUEUED_ITEMS = 64
MAX_DECISION_ITEMS = 256
MAX_ITEM_BYTES = 2 << 20
MAX_REQUEST_BYTES = 6 << 20
# What a client's delegation commands may leave in the journal and tables, in each hour.
MAX_KEPT_BYTES = 16 << 20
# Without a result, the voice says that it still waits, says so again, and gives up on a client.
WAITING_NOTICE_S = 10
WAITING_REPEAT_S = 30
CLIENT_TIMEOUT_S = 120
# For a client that has answered none: if it set `delegation`, if it did not, and after a miss.
FIRST_ANSWER_S = 40
UNASKED_FIRST_ANSWER_S = 10
IGNORED_TIMEOUT_S = 3
DRAIN_TIMEOUT_S = 4

START_TIMEOUT_S = 600
CONNECT_TIMEOUT_S = 15
PEER_TIMEOUT_S = 20
CLOSE_TIMEOUT_S = 3
WORKER_WAIT_S = 30
MAX_SESSION_S = 24 * 60 * 60
# Of a call whose journal api cannot store. It bounds what media holds meanwhile.
MAX_UNSTORED_S = 2 * 60 * 60
USAGE_INTERVAL_S = 5
# A call is warned this long before a quota ends it, and never less than `GRACE_S` before.
WARNING_S = 30
GRACE_S = 2

DEFAULT_RESUME_GRACE_S = 30
MAX_RESUME_GRACE_S = 300
# Of the events that are kept for a client that resumes. Beyond either, the oldest go.
MAX_KEPT_EVENTS = 2_048
MAX_KEPT_EVENT_BYTES = 1 << 20
# The greatest whole number that JavaScript holds exactly, with room to count on.
MAX_SEQUENCE_NUMBER = 1 << 52

DEFAULT_SECRET_S = 600
MAX_SECRET_S = 7_200
MAX_TICKET_S = 300

MAX_UNSENT_BYTES = 2 << 20
MAX_UNSENT_S = 10
MAX_CONNECTIONS = 1_024
MAX_SIDEBANDS = 8
# Their speech detectors run on the tick, and would fill a core at about 140 all hearing voices.
MAX_STANDBY_SESSIONS = 100

MAX_PATIENCE_MS = 10_000
DEFAULT_HOLD_S, MAX_HOLD_S = 60, 600
DEFAULT_CHECK_IN_S, DEFAULT_CHECK_IN_WAIT_S = 600, 30
MIN_CHECK_IN_WAIT_S, MAX_CHECK_IN_WAIT_S = 5, 3_600
# In one turn, and in all those of one second.
MAX_TYPED_CHARS = 2_000

MAX_LANGUAGES = 6
MIN_SPEAKING_RATE, MAX_SPEAKING_RATE = 0.5, 1.5
MAX_HINTS, MAX_HINT_CHARS = 200, 64
MIN_DICTATION_PAUSE_MS, MAX_DICTATION_PAUSE_MS = 500, 5000
MAX_PRONUNCIATIONS, MAX_PRONUNCIATION_CHARS, MAX_TERM_WORDS = 100, 64, 4
