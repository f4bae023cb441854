"""A car and a person in a 200x100 image named 1.png, as labelling tools export them."""

import json


def make_label_studio_result(label, **value):
    key = "polygonlabels" if "points" in value else "rectanglelabels"
    return {"original_width": 200, "original_height": 100, "value": {key: [label], **value}}


def make_via_region(shape, label, **geometry):
    return {"shape_attributes": {"name": shape, **geometry}, "region_attributes": {"class": label}}


CAR_RESULT = make_label_studio_result("car", x=5, y=20, width=20, height=40, rotation=0)
PERSON_RESULT = make_label_studio_result("person", points=[[50.25, 30], [60, 35], [55, 80]])
CAR_REGION = make_via_region("rect", "car", x=10, y=20, width=40, height=40)
PERSON_REGION = make_via_region(
    "polygon", "person", all_points_x=[100.5, 120, 110], all_points_y=[30, 35, 80]
)

_DOCUMENTS = {
    "createml": [
        {
            "image": "1.png",
            "annotations": [
                {"label": "car", "coordinates": {"x": 30, "y": 40, "width": 40, "height": 40}},
                {
                    "label": "person",
                    "coordinates": {"x": 110.25, "y": 55, "width": 19.5, "height": 50},
                },
            ],
        }
    ],
    "label-studio": [
        {
            "id": 1,
            "data": {"image": "/data/upload/3/0a1b2c3d-1.png"},
            "annotations": [{"id": 1, "result": [CAR_RESULT, PERSON_RESULT]}],
        }
    ],
    "via": {"1.png99": {"filename": "1.png", "size": 99, "regions": [CAR_REGION, PERSON_REGION]}},
}
_OBJECTS = {"bbox": [[10, 20, 40, 40], [100.5, 30, 19.5, 50]], "categories": ["car", "person"]}

TOOL_SAMPLES = {name: json.dumps(document, indent=1) for name, document in _DOCUMENTS.items()} | {
    "huggingface": json.dumps({"file_name": "1.png", "objects": _OBJECTS}) + "\n",
    "kitti": (
        "car 0.00 0 -1.58 10 20 50 60 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
        "person 0.0 0 -1 100.5 30 120 80 -1 -1 -1 -1 -1 -1 -1 1.0\n"
    ),
    "yolo-pose": "0 0.15 0.4 0.2 0.4 0.1 0.3 0.2 0.5\n1 0.55125 0.55 0.0975 0.5 0.5 0.5 0.6 0.6\n",
}
