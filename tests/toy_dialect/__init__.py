"""A whole dialect outside mutfuzz. A `.tape` file has a word for each step, such as "negate halve rectify".

A tape reaches compilers as ONNX, in which `halve` is planted to be a product with 0.25.
"""
