"""The shapes of the HTTP API's requests and answers, which server and clients share.

They are TypedDicts, so a client needs no slow import to read them. The OpenAPI document and the
panel's TypeScript are made from them. A field that is not known is left out, unless it may be None.
"""

from .cells import *  # noqa: F403
from .doors import *  # noqa: F403
from .files import *  # noqa: F403
from .jobs import *  # noqa: F403
from .machines import *  # noqa: F403
from .outputs import *  # noqa: F403
from .requests import *  # noqa: F403
from .service import *  # noqa: F403
from .spending import *  # noqa: F403
from .sweeps import *  # noqa: F403
