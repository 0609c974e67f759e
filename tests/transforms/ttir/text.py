"""One op as a whole program, written as briefly as a table needs."""

import tcomp


def program(op, attributes, operands, results):
    """Types are words, as in `2x3xf32 3xi32`. The op stands on line 2."""
    taken, given = ([f"tensor<{word}>" for word in words.split()] for words in (operands, results))
    arguments = ", ".join(f"%arg{i}: {type_}" for i, type_ in enumerate(taken))
    values = ", ".join(f"%arg{i}" for i in range(len(taken)))
    names, types = ", ".join(f"%r{i}" for i in range(len(given))), ", ".join(given)
    name = op if "." in op else f"ttir.{op}"
    return tcomp.parse(
        f"func.func @main({arguments}) -> ({types}) {{\n"
        f'{names} = "{name}"({values}) <{{{attributes}}}> : ({", ".join(taken)}) -> ({types})\n'
        f"return {names} : {types}\n}}"
    )
