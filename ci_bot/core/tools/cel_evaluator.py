"""Evaluates CEL in a process of its own, which the kernel ends at a limit.

It reads one JSON request, and prints one line of JSON for each job as that is done.
"""

import contextlib
import json
import re
import resource
import signal
import sys
from typing import Any

# With the library's own limit of 10,000 iterations, these are the cost limit of one evaluation.
_CPU_SECONDS = 1.0
_MEMORY = 1 << 30
TOO_COSTLY = "it goes over the cost limit"
# Flux's library, cel-go, has these names, and this one may not.
_ONLY_IN_GO = re.compile(r"\b(sets|base64|strings|optional)\.|\.(reverse|first|last|unwrapOpt)\(")


def _environment(of_flux: bool) -> Any:
    from cel_expr_python import cel  # type: ignore[import-untyped]
    from cel_expr_python.ext import (  # type: ignore[import-untyped]
        ext_bindings,
        ext_optional,
        ext_strings,
    )

    variables = dict.fromkeys(("object", "oldObject"), cel.Type.DYN)
    variables["cluster"] = cel.Type.Map(cel.Type.STRING, cel.Type.STRING)
    if of_flux:
        variables = dict.fromkeys(("self", "dep"), cel.Type.Map(cel.Type.STRING, cel.Type.DYN))
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_bindings.ExtBindings()]
    return cel.NewEnv(variables=variables, extensions=extensions)


def _answer(program: Any, variables: dict[str, Any] | None) -> bool | str:
    """The result, or why there is none. Without variables, only the type is checked."""
    if variables is None:
        return program.return_type().name() in ("BOOL", "DYN") or "it does not give true or false"
    result = program.eval(data=variables)
    if isinstance(value := result.value(), bool):
        return value
    return _plain(value) if result.type().name() == "ERROR" else "it does not give true or false"


def _as_flux_compiles(environment: Any, expression: str, field: str) -> bool | str:
    """Flux only parses a health check. A `readyExpr` must also have the type bool."""
    environment.compile(expression, disable_check=True)
    if field != "readyExpr" or _ONLY_IN_GO.search(expression):
        return True
    try:
        result = environment.compile(expression).return_type().name()
    except RuntimeError as error:
        # The two libraries differ in which types they compare.
        return "undeclared reference" not in str(error).partition("\n")[0] or _plain(error)
    return result == "BOOL" or f"its type is {result.lower()}, and Flux wants bool"


def _plain(error: object) -> str:
    text = str(error).partition("\n")[0]
    if "Iteration budget" in text:
        return TOO_COSTLY
    if "SELECT to non-message" in text:
        return "it reads a field of null, or of a plain value"
    text = text.partition(": ")[2].removeprefix("ERROR: <input>:") or text
    return text.removesuffix(" (in container '')").replace("Key not found in map :", "no field")


def _number(text: str) -> int | float:
    return int(text) if abs(int(text)) < 2**63 else float(text)


def _main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    jobs = json.load(sys.stdin, parse_int=_number)
    environment, of_flux, programs = _environment(False), _environment(True), {}
    with contextlib.suppress(ValueError, OSError):  # not every system has this limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    print(flush=True)  # from here on, an early end is the expression's doing
    for expression, variables in jobs:
        # No handler: the signal ends the process, even in the library's native code.
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        try:
            if isinstance(variables, str):
                answer = _as_flux_compiles(of_flux, expression, variables)
            else:
                if expression not in programs:
                    programs[expression] = environment.compile(expression)
                answer = _answer(programs[expression], variables)
        except MemoryError:
            answer = TOO_COSTLY
        except (RuntimeError, ValueError, TypeError) as error:
            answer = _plain(error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _main()
