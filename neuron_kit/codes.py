"""The kit's diagnostic codes. Each has a page in `knowledge/codes/`, which `explain` prints."""

# Loading and running a file
SYNTAX_ERROR = "NKI001"
UNREADABLE_SOURCE = "NKI002"
PYTHON_EXCEPTION = "NKI003"
LIMIT_EXCEEDED = "NKI004"
INTERPRETER_STOPPED = "NKI005"
NO_EXAMPLE_INPUTS = "NKI006"
BAD_EXAMPLE_INPUTS = "NKI007"
NOT_ANALYSED = "NKI008"

# Names, calls and Python
UNKNOWN_NAME = "NKI101"
REMOVED_API = "NKI102"
DEPRECATED_API = "NKI103"
WRONG_ARGUMENTS = "NKI104"
UNSUPPORTED_PYTHON = "NKI105"
OPERATOR_ON_TENSOR = "NKI106"
LEGACY_NAMESPACE = "NKI107"
BAD_KERNEL_OUTPUT = "NKI108"

# Tensors and views
TOO_MANY_PARTITIONS = "NKI201"
BAD_SHAPE = "NKI202"
OUT_OF_BOUNDS = "NKI203"
BAD_VIEW = "NKI204"
TILE_TOO_LARGE = "NKI205"

# Instructions
WRONG_MEMORY = "NKI301"
WRONG_DTYPE = "NKI302"
SHAPE_MISMATCH = "NKI303"
OPERAND_TOO_LARGE = "NKI304"
PARTITION_START = "NKI305"
WRONG_HARDWARE = "NKI306"
BAD_OPTION = "NKI307"

# Data flow
UNWRITTEN_READ = "NKI401"
STALE_ACCUMULATOR = "NKI402"
UNWRITTEN_OUTPUT = "NKI403"


def readable_names() -> dict[str, str]:
    """`NKI201` -> `too-many-partitions`"""
    return {
        code: name.lower().replace("_", "-") for name, code in globals().items() if name.isupper()
    }
