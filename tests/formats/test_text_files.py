import pytest

import feedline as fl
from feedline.formats.text_files import read_text
from support.annotated import voc_object, voc_xml, write, write_picture

NAMES = {
    "gbk": ["猫", "行人", "汽车", "安全帽", "交通信号灯", "自行车", "狗"],
    "cp949": ["개", "사람", "고양이", "자동차", "횡단보도", "안전모"],
    "cp1252": ["café", "vélo", "Fußgänger", "señal de tráfico", "piéton", "Käse", "bâtiment élevé"],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_in_any_form(tmp_path, encoding):
    text = "name,label\r\ncafé,고양이\r\nsome more words,to be sure\r\n"
    assert read_text(write(tmp_path / "a.csv", text, encoding)) == text


@pytest.mark.parametrize("encoding", NAMES)
def test_a_file_in_a_regional_encoding(tmp_path, encoding):
    text = voc_xml("".join(map(voc_object, NAMES[encoding])))
    assert read_text(write(tmp_path / "a.xml", text, encoding)) == text


def test_a_guess_from_one_word_is_shown_unless_the_file_declares_its_encoding(tmp_path):
    with pytest.warns(fl.DataWarning, match='as cp949 it has "고양이"'):
        read_text(write(tmp_path / "a.txt", "고양이", "cp949"))
    text = '<?xml version="1.0" encoding="GBK"?><name>狗</name>'
    assert read_text(write(tmp_path / "a.xml", text, "gbk")) == text


def test_one_bad_byte_does_not_garble_a_utf8_file(tmp_path):
    (tmp_path / "a.txt").write_bytes("déjà vu, élève à l'été\ncaf".encode() + b"\xe9")
    with pytest.raises(fl.DataError, match="line 2"):
        read_text(tmp_path / "a.txt")


@pytest.mark.parametrize("encoding", NAMES)
def test_a_dataset_in_a_regional_encoding(tmp_path, encoding):
    for number, name in enumerate(NAMES[encoding]):
        write_picture(tmp_path / f"{number}.jpg")
        write(tmp_path / f"{number}.xml", voc_xml(voc_object(name)), encoding)
    assert fl.open(tmp_path).classes == sorted(NAMES[encoding])
