from mutfuzz.backends.tvm.blame import *  # noqa: F403
