"""A whole backend that is TVM in everything but `compile`."""

from mutfuzz.backends.tvm import ABOUT as ABOUT
