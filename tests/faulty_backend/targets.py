from mutfuzz.backends.tvm.targets import *  # noqa: F403
