from mutfuzz.backends.tvm.space import *  # noqa: F403
