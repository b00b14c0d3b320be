"""The options of `padengine pad`, read as people type them."""

import ast
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

from padengine import ArgumentError
from padengine._arguments.fits import ALIGNMENTS, OVERFLOWS
from padengine._arguments.spellings import MIRROR_ADVICE, OTHER_MODE_NAMES
from padengine._call.modes import MODES
from padengine._files.job import Request, WidthByHeight
from padengine._runtime.backends import backend_names

_DECIMAL = r"\s*(\d{0,9}\.?\d{1,9})\s*"
# A scheme of one letter would be a Windows drive.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]+://")


def add_options(parser: ArgumentParser) -> None:
    """Add the options that `request_of` reads."""
    # Without this, argparse would read the values `-1,2` and `-inf` as options.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    add = parser.add_argument
    add("--width", type=_literal, help="N, BEFORE,AFTER or a pair per axis; negative widths crop")
    text = "pad to N, a length per axis (None leaves an axis as it is), or an image's WIDTHxHEIGHT"
    add("--size", type=_lengths, help=text)
    add("--multiple", type=_lengths, help="pad up to a multiple, written as for --size")
    add("--aspect", type=_ratio, metavar="W:H", help="pad an image to this ratio, such as 16:9")
    text = "where the data sits, with --size, --multiple or --aspect (default: start)"
    add("--align", type=_word, choices=ALIGNMENTS, help=text)
    text = "what to do with an axis that is longer than --size (default: error)"
    add("--overflow", type=_word, choices=OVERFLOWS, help=text)
    text = f"{', '.join(MODES)} (default: constant); or per axis, a name or (BEFORE,AFTER)"
    add("--mode", default="constant", help=text)
    add("--value", help="the fill for mode constant: a number, one per channel, or a colour")
    text = "for smaller JPEG, WebP and AVIF files (default: JPEG at 95 or finer, else lossless)"
    add("--quality", type=_quality, metavar="1..100", help=text)
    add("--strip", action="store_true", help="write the pixels alone: no metadata and no place")
    add("--backend", type=_backend, help="a name from `padengine devices`")
    add("--scheduler", metavar="ADDRESS", help="run a Zarr job on this Dask cluster")


def request_of(args: Namespace) -> Request:
    """The `Request` for the parsed `args`. Raise if the options contradict each other."""
    has_target = any(option is not None for option in (args.size, args.multiple, args.aspect))
    if args.width is None and not has_target:
        raise ArgumentError("give --width, --size, --multiple or --aspect")
    if args.width is not None and (has_target or args.align):
        raise ArgumentError("--width does not go with --size, --multiple, --aspect or --align")
    if args.aspect and args.size is not None:
        raise ArgumentError("--aspect does not go with --size, which already fixes the ratio")
    if args.overflow and args.size is None:
        raise ArgumentError("--overflow goes with --size")
    options: dict[str, Any] = {name: getattr(args, name) for name in Request._fields}
    options |= {"align": args.align or "start", "overflow": args.overflow or "error"}
    request = Request(**options)._replace(mode=_modes(args.mode))
    if args.value is not None and ("zero" in args.mode.lower() or not request.has_fill):
        raise ArgumentError(f"--value goes with --mode constant, but the mode is {args.mode}")
    return request


def local_path(text: str) -> Path:
    """An argparse `type` that returns `text` as a path, and refuses a URL with a clear message."""
    if _URL.match(text) and not Path(text).parent.is_dir():
        raise ArgumentTypeError(f"{text} is a URL, and only local files are read or written")
    return Path(text)


def _word(text: str) -> str:
    return text.strip().lower().replace("centre", "center")


def _backend(text: str) -> str:
    return text if text.islower() or text in backend_names() else text.lower()


def _quality(text: str) -> int:
    if re.fullmatch(r"\s*([1-9]\d?|100)\s*%?", text):
        return int(text.rstrip("%"))
    raise ArgumentTypeError(f"cannot read {text!r}; write a whole number from 1 to 100")


def _literal(text: str) -> Any:
    """Decimal integers and None, in Python's brackets.

    Python would also read `0x10` as 16 and `1,000` as a pair, which is not what people mean.
    """
    plain = re.sub(r"(?i)\bnone\b", "None", text.strip())
    if all(re.fullmatch(r"None|0|[1-9][0-9]*", word) for word in re.findall(r"[\w.]+", plain)):
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(plain)
    raise ArgumentTypeError(f"cannot read {text!r}; write integers such as 1000, or 2,8 for two")


def _lengths(text: str) -> Any:
    if sides := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*(\d+)\s*", text):
        return WidthByHeight(width=int(sides[1]), height=int(sides[2]))
    return _literal(text)


def _ratio(text: str) -> Fraction:
    if sides := re.fullmatch(rf"{_DECIMAL}(?:[:/xX\u00d7]{_DECIMAL})?", text):
        with suppress(ZeroDivisionError):
            if ratio := Fraction(sides[1]) / Fraction(sides[2] or 1):
                return ratio
    raise ArgumentTypeError(f"cannot read {text!r}; write WIDTH:HEIGHT, such as 16:9")


def _modes(text: str) -> Any:
    def quoted(word: re.Match[str]) -> str:
        name = OTHER_MODE_NAMES.get(word[1].lower(), word[1].lower())
        if name not in MODES:
            advice = f"there is no mode {word[1]!r}; choose from {', '.join(MODES)}"
            raise ArgumentError(f"--mode: {MIRROR_ADVICE if name == 'mirror' else advice}")
        return repr(name)

    literal = re.sub(r"""['"]?([A-Za-z]\w*)['"]?""", quoted, text)
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(literal)
    raise ArgumentError(f"--mode: cannot read {text!r}; put commas between the names")
