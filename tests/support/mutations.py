"""Strategies that damage a file a little, in the ways that matter to a parser."""

import re

from hypothesis import strategies as st

NUMBERS = (
    *("", " ", "0", "-0", "-1", "1", "2", "007", "+3", "1.", ".5", "1.5", "1,5", "1,300", "1e3", "1E3", "1e", "1_0"),
    *(
        "1e38",
        "1e39",
        "1e308",
        "-1e308",
        "1e999",
        "1e-999",
        "nan",
        "NaN",
        "inf",
        "Infinity",
        "0x10",
        "\u0663",
        "\u00b2",
    ),
    *("65536", "2147483648", "4294967296", "9223372036854775807", "9223372036854775808", "9" * 40, "9" * 5000),
)
WORDS = (
    "true",
    "yes",
    "null",
    "cat",
    " cat\n",
    "Cat",
    "caf\u00e9",
    "\u00e8",
    "\u732b",
    "\U0001f408",
    "../x",
    "/",
    "a.jpg",
)
ODD_BYTES = (
    *(b"\0", b"\x0b", b"\x7f", b"\r", b"\r\n", b"\n", b"\t", b"\xef\xbb\xbf", b"\xff\xfe", b"\xc2\x85", b"\xc2\xa0"),
    *(b"\xe9", b"\xc3\xa8", b"\xc0\xaf", b"\xed\xa0\x80", b"\xef\xbf\xbe", b"\xf4\x90\x80\x80", b"\xe2\x80\xa8"),
)
_TOKEN = re.compile(rb'"[^"\s,;]*"|</?\w+>|-?\d+(?:\.\d+)?|\w+|\s+|.', re.DOTALL)
_VALUE = re.compile(rb"[-\w\"]")


@st.composite
def mutated(draw, content, fragments=(), most=3):
    """`content` with up to `most` of its tokens replaced, removed, repeated or joined by one of `fragments`."""
    tokens = _TOKEN.findall(content)
    texts = st.sampled_from(NUMBERS) | st.sampled_from(WORDS)
    pieces = (texts | st.sampled_from(fragments) if fragments else texts).map(str.encode)
    # Hypothesis favours small numbers, which would leave a file's end alone.
    random = draw(st.randoms(use_true_random=True))
    for edit in draw(st.lists(st.sampled_from("vvvvnniibdrc"), min_size=1, max_size=most)):
        values = [at for at, token in enumerate(tokens) if _VALUE.match(token)]
        numbers = [at for at in values if tokens[at][-1:].isdigit()]
        at = random.choice({"v": values, "n": numbers}.get(edit) or range(len(tokens) or 1))
        end = at + random.choice((1, 1, 2, 3, 5, 9, 14))
        match edit:
            case "v":
                tokens[at : at + 1] = [draw(pieces)]
            case "n":
                tokens[at : at + 1] = [draw(st.sampled_from(NUMBERS)).encode()]
            case "i":
                tokens.insert(at, draw(st.sampled_from(fragments).map(str.encode) if fragments else pieces))
            case "b":
                tokens.insert(at, draw(st.sampled_from(ODD_BYTES)))
            case "d":
                del tokens[at:end]
            case "r":
                tokens[at:at] = tokens[at:end]
            case "c":
                del tokens[at:]
    return b"".join(tokens)


XML_FRAGMENTS = (
    *("<", ">", "&", "&amp;", "&#65;", "&x;", "]]>", "<![CDATA[7]]>", "<!-- c -->", "<?pi?>", "<!DOCTYPE a>", "'", '"'),
    *("<b/>", "<b />", "<b>7</b>", "<b></B>", "<b></b >", "<b a='1'/>", "<b a='1' a='2'/>", "<b a='<'/>", "<b a=1/>"),
    *(
        "<b a='1'c='2'/>",
        "<b xmlns='u'/>",
        "<b xmlns=''/>",
        "<p:b/>",
        "<\u00e9/>",
        "<1/>",
        "<b.c-d_/>",
        "< b/>",
        "<b/ >",
    ),
    *("<name>dog</name>", "<NAME>dog</NAME>", "<name/>", "<object/>", "<bndbox/>", "<size/>", "<xmin>9</xmin>"),
    *("<difficult>1</difficult>", "<Truncated>yes</Truncated>", "<filename>b.jpg</filename>", "<annotation/>"),
)
JSON_FRAGMENTS = (
    *("[]", "{}", "[[]]", "[1]", "[[1, 2]]", "[null]", '[{"id": 1}]', '""', '"7"', '"x"', '"\\ud800"', '"\\u0000"'),
    *('"' + "9" * 5000 + '"', '"' + "a" * 300 + '.jpg"', '"a/' + "a" * 300 + '"', '"../a.jpg"', '"nan"', '"1e999"'),
    *("[", "]", "{", "}", ",", ":", "false", "-Infinity", "[" * 2000 + "]" * 2000, "[" * 200 + "]" * 200),
)
