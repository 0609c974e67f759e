"""Reading single lines of LLVM IR, and the PTX in them."""

import re
from typing import NamedTuple

from tcomp.core.errors import Error

_TYPE = r"\{[^}]*\}|<[^>]*>|ptr addrspace\(\d+\)|\w+"
_OPERAND = re.compile(rf"({_TYPE}) (?:(?:noundef|immarg|noalias) )*(.+)")
_CALL = re.compile(
    rf"(?:tail )?call (?:[a-z]+ )*?(?P<type>{_TYPE}) (?:@(?P<callee>[\w.]+)|"
    r'asm (?:sideeffect )?"(?P<asm>[^"]*)", "(?P<constraints>[^"]*)" ?)\((?P<arguments>.*)\)[^()]*'
)
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


class Operand(NamedTuple):
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"

    @staticmethod
    def of(text: str) -> "Operand":
        if not (match := _OPERAND.fullmatch(text)):
            raise Error(f"{text!r} is not a type and a value")
        return Operand(match[1], match[2])


class Instruction(NamedTuple):
    """A call of an intrinsic, or one instruction of inline PTX."""

    name: str
    """The intrinsic's, or the opcode with its qualifiers. It is empty for empty assembly."""
    type: str
    operands: list[Operand]
    """Those that it reads. PTX's immediates are among them, as i64."""
    pinned: list[Operand]
    """Registers that pass through assembly whose text does not name them."""


def split(text: str) -> list[str]:
    """At the commas outside brackets.

    >>> split("<2 x i8> <i8 1, i8 2>, ptr %p, align 2")
    ['<2 x i8> <i8 1, i8 2>', 'ptr %p', 'align 2']
    """
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[][(){}<>,]", text):
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def size_of(type: str) -> int:
    """The bytes that a load or a store of it touches.

    >>> size_of("<3 x half>"), size_of("i1"), size_of("{float, float}")
    (6, 1, 8)
    """
    if type.startswith("{"):
        return sum(map(size_of, split(type[1:-1])))
    count, element = (
        vector.groups() if (vector := re.fullmatch(r"<(\d+) x (.+)>", type)) else (1, type)
    )
    if not (element in _FLOAT_BITS or re.fullmatch(r"i\d+", element)):
        raise Error(f"the emulator has no memory for the type {type}")
    return (int(count) * (_FLOAT_BITS.get(element) or int(element[1:])) + 7) // 8


def instruction(text: str) -> Instruction:
    """From a `call`.

    >>> instruction('call i1 asm "test.b64 $0, [$1], 0;", "=b,r"(i32 %a)').operands
    [Operand(type='i32', value='%a'), Operand(type='i64', value='0')]
    """
    if not (call := _CALL.fullmatch(text)):
        raise Error("the emulator cannot read this call")
    arguments = list(map(Operand.of, split(call["arguments"])))
    if call["callee"]:
        return Instruction(call["callee"], call["type"], arguments, [])
    constraints = [each for each in split(call["constraints"]) if not each.startswith("~")]
    outputs = sum(each.startswith("=") for each in constraints)
    if len(constraints) != outputs + len(arguments):
        raise Error("the assembly's constraints do not match its arguments")
    registers = {
        int(constraint) if constraint.isdigit() else position: argument
        for position, (constraint, argument) in enumerate(
            zip(constraints[outputs:], arguments, strict=True), outputs
        )
    }
    name, _, rest = call["asm"].strip().removesuffix(";").partition(" ")
    operands, named = [], set()
    for word in re.findall(r"[^][{}\s,]+", rest):
        if re.fullmatch(r"\$\d+", word) and (number := int(word[1:])) < len(constraints):
            named.add(number)
            operands += [registers[number]] if number in registers else []
        elif re.fullmatch(r"-?\d+|0x[\da-fA-F]+", word):
            operands.append(Operand("i64", str(int(word, 0))))
        elif word != "_":
            raise Error(f"the emulator cannot read {word!r} as an operand of {name}")
    pinned = [registers[i] for i in range(outputs) if i in registers and i not in named]
    return Instruction(name, call["type"], operands, pinned)
