"""The allow-list for the JSON of a `.pt2` file.

PyTorch evaluates its sizes with `sympify`, executes its guards, pastes its names into Python unescaped, calls
whatever its operators name, and imports the modules that its containers name. So every string must be a bare
identifier, unless `_RULES` has a rule for its key.
"""

import ast
import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from torch._export.serde.schema import ArgumentKind
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from mutfuzz.dialects.torch.ops import resolve

_OPERATORS = re.compile(
    r"""_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|eq|ne|lt|le|gt|ge|and_|or_|not_|[lr]shift)
    | math\.(ceil|floor|trunc)
    | torch\._?sym_(not|int|float|ite|max|min|sqrt|sum)
    | torch\._functorch\.predispatch\.(_(add|remove)_batch_dim|_vmap_(in|de)crement_nesting|lazy_load_decompositions)
    | torch\.ops\.(prims|quantized_decomposed)\.[a-z]\w*\.[A-Za-z]\w*
    | torch\.ops\.torchvision\.(nms|deform_conv2d|(ps_)?roi_(align|pool))\.default""",
    re.VERBOSE | re.ASCII,
)
# Control flow calls the arguments at these positions, so each must be a graph and not some value that can be called.
_BRANCHES = {
    f"torch.ops.higher_order.{name}": positions
    for name, positions in {
        **dict.fromkeys(("map_impl", "scan", "associative_scan", "invoke_subgraph"), (0,)),
        "cond": (1, 2),
        "while_loop": (0, 1),
        "wrap_with_set_grad_enabled": (1,),
        "wrap_with_autocast": (4,),
    }.items()
}
_RESERVED = ("self", "torch", "getattr", "pytree", "fx_pytree")  # by the generated code; no value may hide them
_SIZE_WORDS = frozenset(
    """Symbol Integer Rational Float Add Mul Pow Max Min Abs Mod floor ceiling oo int_oo true false
    Eq Ne Lt Le Gt Ge Equality Unequality LessThan StrictLessThan GreaterThan StrictGreaterThan And Or Not
    Piecewise ExprCondPair FloorDiv ModularIndexing Where PythonMod CleanDiv CeilToInt FloorToInt CeilDiv LShift RShift
    PowByNatural FloatPow FloatTrueDiv IntTrueDiv IsNonOverlappingAndDenseIndicator TruncToFloat TruncToInt RoundToInt
    RoundDecimal ToFloat Identity OpaqueUnaryFn_sqrt""".split()
)
_GUARD_WORDS = frozenset(
    """L math torch inf max min abs round int float size stride storage_offset floor ceil trunc sqrt isnan
    sym_float sym_int sym_max sym_min sym_not sym_ite _sym_sqrt""".split()
)
_ARITHMETIC = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.keyword, ast.Tuple),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load, ast.Constant),
)
_SYMBOL = re.compile(r"[a-z]{1,3}\d+", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|Infinity|NaN)", re.ASCII)
_INPUT_KEY = re.compile(r"[\w ./-]*")
_CONTAINERS = {
    *("builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict"),
    *("torch.fx.immutable_collections.immutable_list", "torch.fx.immutable_collections.immutable_dict"),
}
_REMARKS = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom", "from_node", "torch_version")
_OPERATOR_ARGUMENT = ("nodes", "inputs", "arg")  # whose strings PyTorch writes with `repr`


class Unsafe(Exception):
    """Says which part of a file is not on the allow-list."""


def _is_name(text: str) -> bool:
    return not text or (text.isidentifier() and unicodedata.normalize("NFKC", text) not in _RESERVED)


def _is_quotable(text: str) -> bool:
    return text.isprintable() and not re.search(r"""["'\\]""", text)


def _is_attribute_path(text: str) -> bool:
    parts = unicodedata.normalize("NFKC", text).split(".")  # as Python reads identifiers
    return _is_quotable(text) and not any(part.startswith("__") and part.endswith("__") for part in parts)


def _is_operator(text: str) -> bool:
    if not text.startswith("torch.ops.aten."):
        return text in _BRANCHES or bool(_OPERATORS.fullmatch(text))
    try:
        resolve(text.removeprefix("torch.ops."))
    except ValueError:
        return False
    return True


def _syntax(text: str) -> list[ast.AST] | None:
    """The nodes of an expression that stays one wherever PyTorch pastes it."""
    if not re.fullmatch(r"[\w ()\[\],.'=<>!+*/%&|^~-]+", text):
        return None
    try:
        return list(ast.walk(ast.parse(text, mode="eval")))
    except SyntaxError:
        return None


def _is_size(text: str) -> bool:
    """SymPy evaluates a string that a function is given, so only `Symbol` and `Float` may take one."""
    nodes, harmless = _syntax(text), set[ast.AST]()
    for node in nodes or ():
        match node:
            case ast.Call(ast.Name("Symbol" | "Float" as function), [ast.Constant(str(word)) as argument]):
                if (_SYMBOL if function == "Symbol" else _NUMBER).fullmatch(word):
                    harmless.add(argument)
            case ast.Name(word) if word in _SIZE_WORDS or _SYMBOL.fullmatch(word):
                pass
            case ast.Constant(str() | bytes()) if node not in harmless:
                return False
            case _ if not isinstance(node, _ARITHMETIC):
                return False
    return nodes is not None


def _is_guard(text: str) -> bool:
    """Arithmetic on the sizes of inputs, such as `L['x'].size()[0] != 1`."""
    nodes = _syntax(text)
    for node in nodes or ():
        match node:
            case ast.Name(word) | ast.Attribute(attr=word) if word in _GUARD_WORDS:
                pass
            case ast.Constant(str(word)) if not _INPUT_KEY.fullmatch(word):
                return False
            case _ if not isinstance(node, (*_ARITHMETIC, ast.Subscript)):
                return False
    return nodes is not None


# By key: what a string is, and whether it is allowed.
_RULES: dict[str, tuple[str, Callable[[str], object]]] = {
    **dict.fromkeys(("parameter_name", "buffer_name", "tensor_constant_name", "fqn"), ("name", _is_attribute_path)),
    **dict.fromkeys(("as_float", "as_floats", "as_float_lists", "real", "imag"), ("number", _NUMBER.fullmatch)),
    **dict.fromkeys(("as_string", "as_strings"), ("constant input", _is_quotable)),
    "target": ("operator", _is_operator),
    "as_operator": ("operator as an argument", lambda _: False),
    "expr_str": ("size", _is_size),
    "guards_code": ("guard", _is_guard),
    "path_name": ("object", re.compile(r"(weight|tensor)_\d+").fullmatch),
}


def _require(is_allowed: object, what: str, text: object) -> None:
    if not is_allowed:
        raise Unsafe(f"the {what} {repr(text)[:120]} is not on the allow-list")


def vetted(value: Any, keys: tuple[str, ...] = ()) -> Any:
    """A part of a document, which `keys` lead to, with its devices changed to the CPU. Raises Unsafe."""
    if isinstance(value, list):
        return [vetted(item, keys) for item in value]
    if isinstance(value, dict):
        if value.get("use_pickle") and "path_name" in value:
            raise Unsafe(f"{keys[-1]} holds pickled code")
        if keys[-1:] in (("device",), ("as_device",)) and value.get("type", "meta") != "meta":
            return {"type": "cpu", "index": None}
        if isinstance(target := value.get("target"), str) and target in _BRANCHES:
            _check_branches(target, value["inputs"])
        for key in value:
            _require(_is_attribute_path(key), "name", key)
        return {key: vetted(item, (*keys, key)) for key, item in value.items()}
    if not isinstance(value, str) or keys[-1] in _REMARKS:
        return value
    if keys[-1] in ("as_string", "as_strings") and keys[-4:-1] == _OPERATOR_ARGUMENT:
        return value
    if keys[-3:] == ("nodes", "inputs", "name") and value == "self":  # ATen's word for a first argument
        return value
    if keys[-1] in ("in_spec", "out_spec"):
        protocol, tree = json.loads(value)
        return json.dumps([protocol, _vetted_tree(tree, is_input=keys[-1] == "in_spec")])
    what, is_allowed = _RULES.get(keys[-1], ("name", _is_name))
    _require(is_allowed(value), what, value)
    return value


def _check_branches(target: str, inputs: list[dict[str, Any]]) -> None:
    positional = [item["arg"] for item in inputs if not item["name"] or item.get("kind") == ArgumentKind.POSITIONAL]
    for position in _BRANCHES[target]:
        name = positional[position].get("as_graph", {}).get("name", "") if position < len(positional) else ""
        _require(name.isascii() and name and not hasattr(GraphModule, name), f"branch of {target}", name or position)


def _vetted_tree(tree: dict[str, Any], is_input: bool) -> dict[str, Any]:
    """How inputs or outputs are nested. Only an output's tensors matter, so a class around them becomes a tuple."""
    kind, children = tree["type"], [_vetted_tree(child, is_input) for child in tree["children_spec"]]
    if kind is None:
        return {"type": None, "context": None, "children_spec": []}
    if kind not in _CONTAINERS:
        _require(not is_input and kind != "collections.defaultdict", "container", kind)
        return {"type": "builtins.tuple", "context": "null", "children_spec": children}
    keys = json.loads(tree["context"])
    _require(keys is None or isinstance(keys, list), "key", keys)
    for key in keys or ():
        _require(_is_input_key(key) if is_input else isinstance(key, str | int | float), "key", key)
    return {"type": kind, "context": json.dumps(keys), "children_spec": children}


def _is_input_key(key: object) -> bool:
    return isinstance(key, int) or (isinstance(key, str) and bool(_INPUT_KEY.fullmatch(key)))


def check_input_keys(inputs: object) -> None:
    """The keys of the example inputs are pasted into the guards too."""
    for path, _ in pytree.tree_leaves_with_path(inputs):
        for step in path:
            if isinstance(step, pytree.MappingKey):
                _require(_is_input_key(step.key), "key", step.key)
