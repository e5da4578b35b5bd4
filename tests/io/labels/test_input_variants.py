"""Files as people save them read like clean ones; an error names its file and location."""

import json
import random
import re
import unicodedata
from pathlib import PurePosixPath

import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.io import text
from sitecascade.io.datasets import load_dataset, load_labels, save_dataset
from sitecascade.io.labels import annotation_builder
from tests.label_files import (
    STILL_SETS,
    VIDEO_SETS,
    VOC_OBJECT,
    create_coco_document,
    format_cvat_track,
    format_cvat_video,
    format_voc_file,
    get_boxes,
    write,
)

SETS = {
    name: {file: json.dumps(part, indent=1) if isinstance(part, dict | list) else part for file, part in files.items()}
    for name, files in (STILL_SETS | VIDEO_SETS).items()
}
UNRELATED_FILES = {
    "README.txt": b"Labelled in M\xe4rz, 3 of 4 done\n",
    "notes.json": '{"todo": []}',
    "project.xml": "<project/>",
    "costs.csv": "item,price,count,total\nvest,1,2,2\n",
    "Thumbs.db": b"\xd0\xcf\x11",
    "._a.jpg": b"\x00\x05",
    "__MACOSX/a.xml": b"\x00\x05",
}


def map_text_files(change):
    return lambda files: {name: content and change(content) for name, content in files.items()}


def capitalize_suffixes(files):
    return {re.sub(r"\.\w+$", lambda match: match[0].upper(), name): content for name, content in files.items()}


SAVE_VARIANTS = {
    "byte-order mark": map_text_files(lambda content: "\ufeff" + content),
    "CRLF": map_text_files(lambda content: content.replace("\n", "\r\n")),
    "blank lines": map_text_files(lambda content: "\n" + content.replace("\n", "  \n\n")),
    "no last line end": map_text_files(str.rstrip),
    "upper-case suffixes": capitalize_suffixes,
    "unrelated files": lambda files: files | UNRELATED_FILES,
}


@pytest.mark.parametrize("variant", SAVE_VARIANTS)
@pytest.mark.parametrize("name", SETS)
def test_save_variants_read_like_the_clean_files(name, variant, tmp_path):
    clean = load_dataset(write(tmp_path / "clean", SETS[name]))
    saved = load_dataset(write(tmp_path / "Chantier été [2]", SAVE_VARIANTS[variant](SETS[name])))
    assert get_boxes(saved) == get_boxes(clean)
    assert [(s.size, s.path is None) for s in saved] == [(s.size, s.path is None) for s in clean]


MOT = "1,1,11.5,21,40,60,1,2,1\n2,1,12,22,40,60.25,0,2,1\n"
MOT_HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility\n"
TABLE = "image,class,xmin,ymin,xmax,ymax,ignore\na.jpg,worker,10.5,20,50,80,0\nb.jpg,truck,11,21,51,81.25,1\n"
TABLE_VARIANTS = {
    "spaces": lambda table: table.replace(",", " "),
    "aligned": lambda table: table.replace(",", "   "),
    "spaces after commas": lambda table: table.replace(",", ", "),
    "tabs": lambda table: table.replace(",", "\t"),
    "semicolons": lambda table: table.replace(",", ";"),
    "decimal commas": lambda table: re.sub(r"(\d)\.(\d)", r"\1,\2", table.replace(",", ";")),
    "quotes": lambda table: re.sub(r"[^,\n]+", r'"\g<0>"', table),
    "a title": lambda table: "Labels of site A, first day\n\n" + table,
    "a comment": lambda table: "# exported today\n" + table + "# end\n",
    "bare separators": lambda table: table.replace("\n", ",\n") + ",,,,,,\n",
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
@pytest.mark.parametrize(("table", "clean"), [(MOT, MOT), (MOT_HEADER + MOT, MOT), (TABLE, TABLE)])
def test_table_variants_read_like_the_clean_table(table, clean, variant, tmp_path):
    write(tmp_path, {"clean.csv": clean, "typed.csv": TABLE_VARIANTS[variant](table)})
    expected, typed = load_labels(tmp_path / "clean.csv"), load_labels(tmp_path / "typed.csv")
    assert typed.class_names == expected.class_names
    assert [(s.name, s.labels) for s in typed] == [(s.name, s.labels) for s in expected]


def test_mot_columns_in_another_order_are_still_mot(tmp_path):
    shuffled = "".join(",".join(["note", *line.split(",")[::-1]]) + "\n" for line in (MOT_HEADER + MOT).split())
    write(tmp_path, {"clean.txt": MOT, "shuffled.csv": shuffled})
    assert [s.labels for s in load_labels(tmp_path / "shuffled.csv")] == [
        s.labels for s in load_labels(tmp_path / "clean.txt")
    ]


@pytest.mark.parametrize(
    "row", ["0\t0.5\t0.5\t0.25\t0.5", "0;0,5;0,5;0,25;0,5", "0, .5, .5, .25, .5", "0.0 5e-1 .5 .25 .5"]
)
def test_yolo_row_variants(row, tmp_path):
    write(tmp_path, {"a.jpg": None, "a.txt": f"class x y w h\n{row}", "classes.txt": "worker"})
    assert get_boxes(load_dataset(tmp_path)) == {"a": [("worker", 75, 25, 125, 75)]}


def test_accents_match_however_they_are_encoded(tmp_path, caplog):
    decomposed = unicodedata.normalize("NFD", "grüe")
    rows = f"été 1.jpg,grüe,1,1,5,5\nété 1.jpg,{decomposed},1,1,5,5\nété 1.jpg,Grüe,1,1,5,5\n"
    write(tmp_path, {"a.csv": "image,class,x1,y1,x2,y2\n" + rows, unicodedata.normalize("NFD", "Été 1.JPG"): None})
    data = load_dataset(tmp_path)
    assert (data.class_names, data[0].read().shape) == (("grüe", "Grüe"), (100, 200, 3))
    assert "'Grüe' and 'grüe' are read as two classes" in caplog.text


YOLO = {"a.jpg": None, "classes.txt": "worker"}
NESTED_ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"gt.txt": "1,1,1,1,5,5\n\n2,1,1,x,5,5"}, r"gt.txt, line 3: 'x' is not a number"),
        ({"gt.txt": "1,1,1,1,5,5\n2,1,1,nan,5,5"}, r"gt.txt, line 2: 'nan' is not a number"),
        ({"gt.txt": "1,1,1,1,5,5\n2,1,1,1e30,5,5"}, r"line 2: '1e30' is beyond the limit"),
        ({"gt.txt": "1,1,x\n2,1,1,1,5,5"}, r"line 1: a MOTChallenge row has 6 to 10 columns"),
        ({"gt.txt": "1,1,1,1,5,5,1\n2,1,1,1,5,5"}, r"line 2: this row has 6 columns, but those before it have 7"),
        ({"gt.txt": "0,1,1,1,5,5"}, r"line 1: frames count from 1"),
        ({"gt.txt": "1.5,1,1,1,5,5"}, r"line 1: 1.5 is not an integer"),
        ({"gt.txt": "1;1;1,200;1;5;5"}, r"line 1: the comma in '1,200' may mark decimals or thousands"),
        ({"gt.txt": "1,1,1,1,5,5".encode("utf-16")}, r"gt.txt, line 1: this is not UTF-8 text"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1"}, r"for YOLO labels, give their directory"),
        ({"a.csv": "image,a,b,c,d\na.jpg,1,2,3,4"}, r"a.csv, line 1: the header names no box"),
        ({"a.csv": "image,x1,y1,x2,y2\na.jpg,1,2,3,4\na.jpg,1,,3,4"}, r"line 3: an empty value is not a number"),
        ({"a.csv": "image,x1,y1,x2,y2\na.jpg,1,2,3,4,5"}, r"line 2: this row has 6 columns"),
        ({"a.csv": "image,x1,y1,x2,y2\na.jpg,.1,.2,.3,.4"}, r"needs them in pixels"),
        ({"a.csv": 'image,x1,y1,x2,y2,class\na.jpg,1,2,3,4,"a\nb.jpg,1,2,3,4,b'}, r"cannot be split into cells"),
        ({"a.json": '{"images": [\n{"file_name": '}, r"a.json, line 2: not valid JSON"),
        ({"a.json": create_coco_document([{}, {"image_id": 5}])}, r"a.json, annotation 2: no image has the id 5"),
        ({"a.json": create_coco_document([{"category_id": 5}])}, r"annotation 1: no category has the id 5"),
        ({"a.json": create_coco_document([{}, {}, {"bbox": [1, 2, None, 4]}])}, r"annotation 3: None is not a number"),
        ({"a.json": create_coco_document([{"bbox": [1, 2]}])}, r"annotation 1: bbox must be a list of four"),
        ({"a.json": create_coco_document([], categories=((1, "a"), (1, "b")))}, r"more than one category has the id 1"),
        ({"a.json": [{"image_id": 1, "bbox": [1, 2, 3, 4]}]}, r"a list of COCO results"),
        ({"a.json": {"name": "x"}}, r"a.json: this is in none of the label formats"),
        ({"a.json": "[" * 200_000}, r"nested too deeply"),
        ({"a.yaml": "names: " + "[" * 2000}, r"nested too deeply"),
        ({"a.xml": "<annotation>\n<object></annotation>"}, r"a.xml, line 2: not valid XML"),
        (
            {"a.xml": format_voc_file("a.jpg", VOC_OBJECT.format("a", 1, "x", 5, 5))},
            r"a.xml, object 1: 'x' is not a number",
        ),
        (
            {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "ha">{NESTED_ENTITIES}]><annotation>&e9;</annotation>'},
            r"not valid XML",
        ),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e SYSTEM "b.txt">]><annotation>&e;</annotation>'}, r"not valid XML"),
        ({"a.xml": format_cvat_video("", stop=900_000_000)}, r"more than 3,000,000 images or frames"),
        (
            {"a.xml": format_cvat_video(format_cvat_track((12, 0, 1)))},
            r"track 0: frame 12 is not among the job's frames",
        ),
        ({"a.xml": format_voc_file("a.jpg"), "b.xml": ""}, r"b.xml, line 1: not valid XML"),
        ({"info.dat": "a.jpg 1 1 1 5 5\nb.jpg 2 1 1 5 5"}, r"info.dat, line 2: 2 boxes need 8 numbers, but 4"),
        (YOLO | {"a.txt": "\n1 0.5 0.5 0.1 0.1"}, r"a.txt, line 2: there is no class 1"),
        (YOLO | {"a.txt": "0 100 50 20 20"}, r"a.txt, line 1: 100 is not a fraction of the image"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "classes.txt": "worker"}, r"a.txt: its image a was not found"),
        ({"gt.txt": "", "seqinfo.ini": "emptyFrames=1-900000000"}, r"seqinfo.ini: there are more than 3,000,000"),
        ({"one/gt.txt": "", "two/gt.txt": ""}, r"both .*one.* and .*two.* hold labels"),
        ({"a.json": create_coco_document([]), "x/a.jpg": None, "y/a.jpg": None}, r"a.jpg could be .*x.* or .*y"),
        (
            {"a.json": create_coco_document([]), "train.json": create_coco_document([]), "a.jpg": None},
            r"a.jpg is labelled twice",
        ),
        ({"a.jpg": None, "b.jpg": None}, r"no labels were found"),
        ({"a.jpg": None}, r"a.jpg holds no labels"),
        ({"gt.txt": "1;1;1.200;1,5;5;5"}, r"line 1: the point in '1.200' may mark decimals or thousands"),
        ({"a.csv": "image;x1;y1;x2;y2\na.jpg;1,5;2;1.200;4"}, r"line 2: the point in '1.200'"),
        ({"a.csv": "frame,confidence,x1,y1,x2,y2\n1,85.5,1,2,3,4"}, r"confidence 85.5 is outside 0 to 1"),
        ({"det.txt": "1,-1,1,1,5,5,85.5"}, r"confidence 85.5 is outside 0 to 1"),
        ({"a.json": create_coco_document([{"score": 85.5}])}, r"confidence 85.5 is outside 0 to 1"),
        (YOLO | {"a.txt": "0 0.5 0.5 0.1 0.1 85.5"}, r"a.txt, line 1: the confidence 85.5"),
        ({"a.csv": "worker,10,20,30,40,a.jpg,240,160"}, r"line 1: the CSV has no header"),
        ({"a.csv": "a.jpg,10,20,30,40,0"}, r"line 1: the CSV has no header"),
        ({"a.csv": "image,what,x1,y1,x2,y2\na.jpg,truck,1,2,3,4\na.jpg,crane,5,6,7,8"}, r"'what' holds names"),
        ({"a.csv": "video,frame,x1,y1,x2,y2\na,1,1,2,3,4\nb,1,5,6,7,8"}, r"'video' names several videos"),
        ({"info.dat": "pos/1.png1 0 0 50 50"}, r"line 1: an OpenCV row needs an image file, the box count"),
        ({"a.txt": "0,50,20,40,1,1,0,0\n200,60,60,30,1,4,0,1"}, r"VisDrone DET"),
        ({"a.xml": format_voc_file("工地.jpg").encode("gbk")}, r"a.xml, line 2: this is not UTF-8 text"),
        ({"a.xml": '<?xml version="1.0" encoding="gbk"?><annotation/>'}, r"save the file as UTF-8"),
        ({"export.zip": b"PK"}, r"unpack the archive"),
    ],
)
def test_errors_name_the_location_and_cause_in_one_line(files, message, tmp_path):
    with pytest.raises(InputError, match=message) as caught:
        load_dataset(write(tmp_path, files) / (next(iter(files)) if len(files) == 1 else ""))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", SETS)
def test_limits_on_boxes_and_bytes_hold_in_every_format(name, tmp_path, monkeypatch):
    write(tmp_path, SETS[name])
    with monkeypatch.context() as patch:
        patch.setattr(annotation_builder, "MAX_BOXES", 1)
        with pytest.raises(InputError, match="more than 1 boxes"):
            load_dataset(tmp_path)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit of 10 bytes"):
        load_dataset(tmp_path)


TOKENS = [
    *'-,;"<>{}[]#\n\t\x00é/',
    "",
    "0",
    "-1",
    "1.5",
    "1e999",
    "NaN",
    "null",
    "true",
    "[]",
    "{}",
    '""',
    "9" * 30,
    "..",
]


def mutate_text(content, rng):
    if rng.random() < 0.1:
        return content[: rng.randrange(len(content) + 1)]
    pieces = re.findall(r'"[^"\n]*"(?!=)|[\w.]+|\W' if rng.random() < 0.5 else r"[\w.]+|\W", content) or [""]
    words = [i for i, piece in enumerate(pieces) if len(piece) > 1 or piece.isalnum()] or [0]
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.choice(words) if rng.random() < 0.8 else rng.randrange(len(pieces))
        pieces[index] = rng.choice(TOKENS) if rng.random() < 0.7 else pieces[rng.choice(words)]
    return "".join(pieces)


@pytest.mark.parametrize("name", SETS)
def test_mutated_files_give_a_valid_set_or_one_line(name, tmp_path, rounds=100):
    directory, rng, outcomes = write(tmp_path / "set", SETS[name]), random.Random(name), set()
    texts = [file for file, content in SETS[name].items() if content]
    for index in range(rounds):
        file = rng.choice(texts)
        write(directory, {file: mutate_text(SETS[name][file], rng)})
        try:
            data = load_dataset(directory / file if index % 4 == 0 and PurePosixPath(file).name == file else directory)
        except InputError as error:
            outcomes.add("error")
            assert str(error).isprintable()
        else:
            outcomes.add("set")
            for sample in data:
                assert np.isfinite(sample.labels.xyxy).all()
                assert np.isfinite(sample.labels.confidence).all()
                assert np.isin(sample.labels.class_id, range(len(data.class_names))).all()
            if index % 10 == 0:
                assert len(load_labels(save_dataset(data, tmp_path / "again.json", "coco", images=False))) == len(data)
        write(directory, {file: SETS[name][file]})
    assert outcomes == {"error", "set"}
