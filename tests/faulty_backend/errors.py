from mutfuzz.backends.tvm.errors import *  # noqa: F403
