"""The docstrings under a model's fields. Pydantic can read them too, but at import, which costs 0.1 s."""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise


def field_descriptions(model: type) -> dict[str, str]:
    """By field name. A field that is declared again with no docstring keeps its parent's."""
    return {name: text for cls in reversed(model.__mro__) for name, text in _own(cls).items()}


@cache
def _own(cls: type) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, TypeError, SyntaxError):  # A class with no source, such as one typed at a prompt.
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
