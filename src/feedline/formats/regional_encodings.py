"""Which regional encoding some words are in. Detectors need sentences, and a dataset may have one class name."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress

DOUBLE_BYTE = ("gb18030", "cp949", "cp932", "big5")

# Korean and Chinese share most of their byte pairs, but everyday Korean keeps to a quarter of its syllables.
_EVERYDAY_HANGUL = frozenset(
    "가각간갈감갑갓강같개객거걱건걸검것게겠겨격견결겹경계고곡곤곧골곰곱공과곽관광괴교구국군굴굽궁권귀규균귤그극근글금급"
    "기긴길김깃까깔깨꺼껍께꼬꼭꽃꾸꿀꿈끄끈끌끝끼나낙난날남납낭낮내냉냐냥너널넘네넥넷녀년념녕노녹논놀농높뇌누눈뉴느는"
    "늘능늑니닉닌닐님닝다단닫달닭담답당대댄더덕던덤덩데델도독돈돌동돼되된될두둑둥뒤드득든들듬등디딩따딱딸땅때떡떤떨또뚜"
    "뚝뜨띠라락란람랍랑래랙랜램랩량러럭런럴럼럽렇레렉렌렛려력련렬령례로록론롤롯롱료루룩룸류륙륜률르른를름릇리릭린릴림립"
    "릿링마막만많말맛망맞매맥맨머먹먼멀멍메멘멜멧며면명몇모목몬몰몸못몽묘무문물뭐미민밀밍밑바박밖반받발밤밥방밭배백밴뱀버"
    "벅번벌범법벚베벤벨벼벽변별병보복본볼봄봇봉봐부북분불붕붙뷰브블비빅빈빌빗빙빛빠빨빵뼈뿌쁘사삭산살삼삽상새색샌생샤샴"
    "서석선설섬섭성세섹센셀셋셔션소속손솔송쇄쇠쇼수숙순술숫숭숲쉬슈스슨슬슴습승시식신실심십싱싶싸쌀써쓰씨아악안앉않알암"
    "압았앙앞애액앤앨앵야약얀양어억언얼엄업없었엉에엑엔엘여역연열염엽였영옆예오옥온올옷옹와완왕왜외왼요욕용우욱운울움웃"
    "웅워원월웨위윈유육윤율융으은을음읍응의이익인일읽임입있잉잎자작잔잘잠잡장재잭쟁저적전절젊점접젓정제젤져조족존졸좀종"
    "좋좌죄주죽준줄줌중쥐즈즐즘증지직진질짐집징짜짝째쪽찌찍차착찬찰참창찾채책처척천철첨첩첫청체쳐초촉촌총최추축춘출춤충"
    "취츠측층치칙친칠침칩칫칭카칸칼캐캔캠캡커컨컬컴컵컷케켓코콘콜콤콩쿠쿨퀴크큰클키킥킨킬킹타탁탄탈탐탑탕태택탱터턱턴털"
    "테텍텐텔템토톤톱통퇴투튜트특튼틀티틱틴팀팅파판팔팝패팩팬퍼펌페펜펭편평폐포폭폰폴표푸푼풀품풍퓨프플피픽핀필핑하학한"
    "할함합항해핵핸햄했행향허헌험헤헬혀혁현혈협형혜호혹혼홀홈홍화확환활황회획횡효후훈휠휴흐흑흔흙흡흥희흰히힌힐힘"
)
_WESTERN = frozenset("àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßœšž’‘“”–—…€£°«»¿¡©®\xa0")  # noqa: RUF001
_CYRILLIC_WORD = re.compile(r"[\dЁЄІЇҐА-Я_]*[\dёєіїґа-я_]*")  # noqa: RUF001
_LETTERS = re.compile(r"[^\0-@\[-`{-\x7f]+")
# Three accents in a row, or a capital one after a small letter.
_UNWESTERN = re.compile(r"[^\0-\x7f]{3}|[a-z][À-Ý]")


def ranked(words: Sequence[bytes]) -> list[tuple[str, float]]:
    """The encodings that can hold the words, the likeliest first, each with its `likelihood`."""
    scores = {name: likelihood(words, name) for name in _SCORERS}
    return sorted(((name, score) for name, score in scores.items() if score >= 0), key=lambda pair: -pair[1])


def likelihood(words: Sequence[bytes], encoding: str) -> float:
    """From 0 to 1, how much they look like words of the encoding's languages; -1 if they cannot be decoded."""
    try:
        scores = [score for word in words for score in _SCORERS[encoding](word.decode(encoding))]
    except UnicodeDecodeError:
        return -1
    return sum(scores) / max(len(scores), 1)


def is_western_word(word: str) -> bool:
    """Whether its accents lie among plain letters. The rest of a path says nothing of one folder's name."""
    parts = [part for part in _LETTERS.findall(word) if not part.isascii()]
    return all(
        len(part) - len(_foreign(part)) >= max(2, len(part) / 3) and not _UNWESTERN.search(part) for part in parts
    )


def scripts_of(word: str) -> set[str]:
    """Such as LATIN and CYRILLIC."""
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in _foreign(word)}


def _foreign(word: str) -> list[str]:
    return [letter for letter in word if not letter.isascii()]


def _western(word: str) -> list[float]:
    letters = _foreign(word)
    weight = 1 if is_western_word(word) else 0.5 if len(letters) == 1 else 0.2
    return [weight * (letter.lower() in _WESTERN) for letter in letters]


def _cyrillic(word: str) -> list[float]:
    is_word = _CYRILLIC_WORD.fullmatch(word) and (word.islower() or word.istitle() or word.isupper())
    return [0 if not is_word else 0.4 if len(word) < 3 else 0.7 if word.isupper() else 0.95] * len(_foreign(word))


def _korean(word: str) -> list[float]:
    return [1 if letter in _EVERYDAY_HANGUL else 0.2 * ("가" <= letter <= "힣") for letter in _foreign(word)]


def _common_in(encoding: str, weight: float, *ranges: tuple[int, int]) -> Callable[[str], list[float]]:
    """These standards put punctuation and the common characters in ranges of their own."""

    def is_common(letter: str) -> bool:
        with suppress(UnicodeEncodeError):
            return any(low <= int.from_bytes(letter.encode(encoding)) <= high for low, high in ranges)
        return False

    return lambda word: [weight * is_common(letter) for letter in _foreign(word)]


# What Windows saves in, by region. Of two that fit equally, the earlier is taken.
_SCORERS: dict[str, Callable[[str], list[float]]] = {
    "cp1252": _western,
    "gb18030": _common_in("gb2312", 0.85, (0xA1A1, 0xA1BF), (0xA3A1, 0xA3BF), (0xB0A1, 0xD7F9)),
    "cp949": _korean,
    "cp932": _common_in("cp932", 0.85, (0x8140, 0x8396), (0x889F, 0x9872)),
    "big5": _common_in("big5", 0.8, (0xA140, 0xA17E), (0xA440, 0xC67E)),
    "cp1251": _cyrillic,
}
