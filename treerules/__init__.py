"""Decision trees as if-then rules, with exports that give the same answer on every row."""

from treerules.api.names import public, public_names
from treerules.util.version import VERSION

__version__ = VERSION
__getattr__, __dir__ = public, public_names
