"""What a reader refuses. Each limit lies well above real use; docs/formats.md lists them."""

MIB = 1 << 20

MAX_TREE_DEPTH = 100_000
MAX_OPEN_RANGES = 10_000  # on one thread of a trace
MAX_TRACE_NODES = 10_000_000
MAX_WHOLE_BYTES = 4096 * MIB  # a file that is parsed in one piece
MAX_STREAMED_BYTES = 256 * 1024 * MIB
MAX_VALUE_CHARACTERS = 256 * MIB  # one event, or one other value, of a streamed file
# Real traces unpack 10 to 30 times. The ratio is looked at only once that much has come out.
MAX_GZIP_RATIO = 300
GZIP_RATIO_FROM_BYTES = 256 * MIB
