"""Formulas as MathML, which browsers set without a script or a download."""

from html import escape

from musvmstat.output import tex

_FENCES = "()[]{}|‖⟨⟩"
_WITH_LIMITS = {"∑", "∏", "min", "max", "sup", "inf"}
_SPACING_ACCENTS = {"\u0302": "^", "\u0304": "¯", "\u0303": "~"}


def render(source: str, display: bool = False) -> str:
    mode = ' display="block"' if display else ""
    return f"<math{mode}>{_node(tex.parse(source), display)}</math>"


def _node(node: tex.Node, display: bool) -> str:
    def element(tag: str, *parts: tex.Node | None) -> str:
        return f"<{tag}>{''.join(_node(part, display) for part in parts if part)}</{tag}>"

    match node:
        case ["row", *parts]:
            signed = (
                ["sign", part[1]]
                if part[1:] in (["+"], ["\u2212"]) and tex.is_sign(parts, i)
                else part
                for i, part in enumerate(parts)
            )
            return element("mrow", *signed)
        case ["fraction", top, bottom]:
            return element("mfrac", top, bottom)
        case ["root", inner]:
            return element("msqrt", inner)
        case ["fenced", left, inner, right]:
            return element("mrow", ["fence", left], inner, ["fence", right])
        case ["accent", inner, mark]:
            accent = f'<mo stretchy="false">{_SPACING_ACCENTS[mark]}</mo>'
            return f'<mover accent="true">{_node(inner, display)}{accent}</mover>'
        case ["scripts", base, below, above]:
            limits = display and isinstance(base[1], str) and base[1] in _WITH_LIMITS
            tags = ("munderover", "munder", "mover") if limits else ("msubsup", "msub", "msup")
            return element(tags[0 if below and above else 1 if below else 2], base, below, above)
        case ["space", width]:
            return f'<mspace width="{width}em"></mspace>'
    kind, text = node
    tight = ' lspace="0" rspace="0"'
    tag, attributes = {
        "name": ("mi", ' mathvariant="normal"' if text.isupper() and not text.isascii() else ""),
        "number": ("mn", ""),
        "text": ("mtext", ""),
        "function": ("mo", ' lspace="0" rspace="0.12em" movablelimits="false"'),
        "sign": ("mo", tight),
        "fence": ("mo", tight),
        "operator": ("mo", f' stretchy="false"{tight}' if text in _FENCES + "/" else ""),
    }[kind]
    return f"<{tag}{attributes}>{escape(text).replace(' ', '&#160;')}</{tag}>"
