from mutfuzz.backends.tvm.script import *  # noqa: F403
