import re
from pathlib import Path

import pytest

from tracegold.errors import InputError
from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser


def sanitiser(settings):
    return Sanitiser(parse_project(f"sanitise: {{{settings}}}", Path("tracegold.yaml")))


@pytest.mark.parametrize(
    "marked",
    [
        "Wo ist meine Kreditkartenabrechnung",
        "Bitte die Rechnung an Frau «Vogel» senden",
        "ruf «jürgen meyer» an und sag ihm bescheid",
        "Поставь будильник на семь утра",
        "Отмени бронирование",
        "Spiel mein Lieblingslied für «Annegret» und «Wiebke»",
        "Hola, quiero devolver el pedido",
        "Bonjour, je veux annuler ma commande",
        "позвони «наташе» и скажи «сергею» что я опоздаю",
        "zadzwoń do «piotra kowalskiego» jutro",
        "envoie un message à «thibault lefebvre»",
        "帮我取消订单",
        "打开客厅的灯",
        "Schalte das Licht aus",
        "Ruf bitte «Wiebke Oltmanns» an",
        "Wo ist «Merkels» neue Rechnung",
        "«Van Basten» hat die Rechnung nicht bezahlt",
        "给«王小明»打电话",
        "«田中»さんに電話して",
        "«김민수»에게 전화해줘",
        "اتصل «بمحمد» غدا",
        "«राहुल शर्मा» को फोन करो",
        "please send the money to «Святополк» today",
        "please email «王伟» about the 5 μm filter",
        "restart Jenkins, then check Kafka lag",
        "«Sarah Jenkins» wants more RAM, and a flight from MIA to DEN",
    ],
)
def test_common_words_stay_and_names_go_and_check_passes_the_result(marked):
    listed = sanitiser("names: list")
    text = re.sub("[«»]", "", marked)
    ((clean, spans),) = listed.lines([text])
    assert [text[span.start : span.end] for span in spans] == re.findall("«(.*?)»", marked)
    assert list(listed.find_unreplaced(clean)) == []


def test_a_request_that_would_lose_most_of_its_words_is_withheld_and_counted(ws):
    ws.routed([("พรุ่งนี้อากาศเป็นอย่างไร", "transport_x")])
    mined = ws.run("mine")
    assert "1 row got no draft" in " ".join(mined.err.split())
    assert "transport" in mined.out
    assert ws.json("drafts") == []


def test_the_model_is_not_loaded_until_a_word_is_in_doubt(tmp_path):
    without_model = sanitiser(f"model_path: {tmp_path}")
    for text in ("Please reschedule the cancelled deliveries on Kubernetes", "Wann fährt der nächste Zug"):
        assert without_model.clean(text) == text
    with pytest.raises(InputError, match="name model cannot be read"):
        without_model.clean("yesterday tendai signed for it")
