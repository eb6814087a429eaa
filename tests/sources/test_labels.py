import pytest

from trtfit import BadInput
from trtfit.sources import labels

LABEL_MAP = """
# pets
item { id: 1 name: 'cat' }
item: {
  name: "/m/0bt9lr"
  display_name: "dog {small}"
  id: 3
  keypoints { id: 0 label: "nose" }
}
"""


def resolve(tmp_path, text, ids=(0, 1, 2), encoding="utf-8"):
    path = tmp_path / "my labels"
    path.write_bytes(text.encode(encoding))
    return labels.resolve(tmp_path / "model.onnx", path, labels.of_model(ids)).names


@pytest.mark.parametrize(
    "text",
    [
        "cat\nhot dog\nno\n",
        "\ufeff\r\n cat \r\n\r\nhot dog\r\nno",
        "0 cat\n1 hot dog\n2 no",
        "1: cat\n2: hot dog\n3: no",
        '["cat", "hot dog", "no"]',
        '{"2": "no", "0": "cat", "1": "hot dog"}',
        '{"no": 2, "cat": 0, "hot dog": 1}',
        '{"model_type": "detr", "id2label": {"0": "cat", "1": "hot dog", "2": "no"}}',
        '{"categories": [{"id": 1, "name": "cat"}, {"id": 5, "name": "hot dog"}, {"id": 9, "name": "no"}]}',
        '```json\r\n["cat", "hot dog", "no"]\r\n```\r\n',
        'Here they are:\n\n  ```JSON\n{"0": "cat", "1": "hot dog", "2": "no"}\n  ```\nGood luck!',
        '```json ["cat", "hot dog", "no"]```',
        "```\ncat\nhot dog\nno\n```",
        "```text\ncat\nhot dog\nno",
        "~~~yaml\nnames: [cat, hot dog, no]\n~~~",
        "{0: 'cat', 1: 'hot dog', 2: 'no'}",
        "path: ../pets\nnc: 3\nnames: [cat, hot dog, no]\n",
        "names:\n  0: cat\n  1: hot dog\n  2: no\n",
        "item { id: 1 name: 'cat' } item { id: 2 name: 'hot dog' } item { id: 3, name: 'no' }",
    ],
)
def test_formats(tmp_path, text):
    assert resolve(tmp_path, text) == ("cat", "hot dog", "no")


@pytest.mark.parametrize(
    "text",
    [
        '// pets\n// of mine\n["cat", "dog", "no"]',
        "# pets\n# of mine\nNAMES = ['cat', 'dog', 'no']",
        'Pets\nof mine\n{"cat": 0, "dog": 1, "no": 2}',
        "cat\n```\ndog",
        "```\ncat\n```\n```\ndog\n```",
    ],
)
def test_three_lines_that_are_no_names_are_not_taken_for_three(tmp_path, text):
    with pytest.raises(BadInput, match="cannot be read as labels"):
        resolve(tmp_path, text)


def test_powershell_text(tmp_path):
    assert resolve(tmp_path, "café\n猫\nc\n", encoding="utf-16") == ("café", "猫", "c")


@pytest.mark.parametrize("names", [("20 km/h", "30 km/h", "50 km/h"), ("1 euro", "2 euro", "3 euro"), ("0", "1", "2")])
def test_names_that_start_with_numbers_stay_whole(tmp_path, names):
    assert resolve(tmp_path, "\n".join(names)) == names


def test_a_label_map_keeps_its_gaps(tmp_path):
    assert resolve(tmp_path, LABEL_MAP, ids=(1, 2, 3)) == ("cat", "class_2", "dog {small}")


@pytest.mark.parametrize(
    "text", ["BACKGROUND\ncat\ndog", "???\ncat\ndog", '{"0": "background", "1": "cat", "2": "dog"}']
)
def test_a_listed_background_is_dropped(tmp_path, text):
    assert resolve(tmp_path, text, ids=(1, 2)) == ("cat", "dog")


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        ("a\nb", (0, 1, 2), "names 2 classes, but the model has 3"),
        ("a\nb\nc", (1, 2), "names 3 classes, but the model has 2"),
        ("background\ncat", (1, 2), "1 class besides the background, but the model has 2"),
        ("item { id: 1 name: 'face' }", (0, 1), r"1 class \(ids 1 to 1\), but the model has 2"),
        (LABEL_MAP, range(1, 91), r"2 classes \(ids 1 to 3\), but the model has 90 \(ids 1 to 90\)"),
        ("\n\n", (0,), "holds no names"),
        ("item { id: 1 name: 'a' ", (1,), "not a valid label map"),
        ("item { name: 'a' }", (1,), "'a' has no id"),
        ("item { id: 1 name: 'a' } item { id: 1 name: 'b' }", (1,), "id 1 is both 'a' and 'b'"),
        ('{"0": "a", "0": "b"}', (0,), "'0' appears twice"),
        ('["a", ', (0,), "not valid JSON"),
        ('// mine\n[\n"a"\n]', (0, 1, 2, 3), "before its first bracket"),
        ('["a", null]', (0, 1), "has no name"),
        pytest.param('{"a":' * 10_000, (0,), "nested too deeply", id="deep"),
        pytest.param("a\n" * 2**20, (0,), "larger than 1 MB", id="large"),
        ("abcd\0e", (0,), "not text"),
    ],
)
def test_refusals(tmp_path, text, ids, message):
    with pytest.raises(BadInput, match=message):
        resolve(tmp_path, text, ids)


def beside(tmp_path, files, model="model.onnx", metadata=None):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return labels.resolve(tmp_path / model, None, labels.of_model((0, 1), metadata)).names


def test_a_lone_file_is_found_among_other_text_files(tmp_path):
    others = {"README.txt": "x\ny", "graph.pbtxt": 'node {\nname: "a" }', "config.json": '{"size": "large"}'}
    assert beside(tmp_path, {"obj.names": "a\nb", **others}) == ("a", "b")


def test_a_saved_model_looks_one_level_up(tmp_path):
    assert beside(tmp_path, {"saved_model/saved_model.pb": "", "labels.txt": "a\nb"}, "saved_model") == ("a", "b")


def test_two_files_that_fit_are_not_guessed_between(tmp_path, capsys):
    assert beside(tmp_path, {"a.names": "a\nb", "b.names": "c\nd"}) == ("class_0", "class_1")
    assert "a.names, b.names" in capsys.readouterr().err


def test_a_lone_file_with_the_wrong_count_is_an_error(tmp_path):
    with pytest.raises(BadInput, match="3 classes, but the model has 2. It was found beside the model"):
        beside(tmp_path, {"obj.names": "a\nb\nc"})


def test_metadata_comes_before_a_file_that_lies_beside(tmp_path):
    assert beside(tmp_path, {"obj.names": "a\nb\nc"}, metadata={"names": "{0: 'x', 1: 'y'}"}) == ("x", "y")


def test_metadata_is_never_run():
    assert labels.of_model((0,), {"names": "[str(1)]"}).names == ("class_0",)


@pytest.mark.parametrize(
    ("name", "ids", "last"),
    [
        ("mscoco", range(1, 91), "toothbrush"),
        ("mscoco", range(80), "toothbrush"),
        ("mscoco_complete", range(1, 91), "toothbrush"),
        ("face_person_with_keypoints", (1, 2), "PERSON"),
        ("pet", range(1, 38), "yorkshire_terrier"),
    ],
)
def test_real_label_maps(shared, name, ids, last):
    classes = labels.resolve(shared, shared / "label_maps" / f"{name}_label_map.pbtxt", labels.of_model(ids))
    assert (len(classes.names), classes.names[-1]) == (len(ids), last)
