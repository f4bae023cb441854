"""The same two objects in every label format, as each format's tools write them."""

import json

CLASSES = ["car", "person"]
OBJECTS = [("car", (10, 20, 50, 60)), ("person", (100.5, 30, 120, 80))]

_VOC = """<?xml version="1.0" encoding="UTF-8"?>
<annotation>
  <filename>C:\\old\\other.png</filename>
  <size><width>200</width><height>100</height><depth>3</depth></size>
  <object><name>car</name><difficult>0</difficult>{}</object>
  <object><name>person</name>{}</object>
</annotation>
"""
_AXIS_ALIGNED = "<bndbox><ymin>30</ymin><xmin>100.5</xmin><ymax>80</ymax><xmax>120</xmax></bndbox>"
_RUN_LENGTHS = {"size": [100, 200], "counts": "lo0X1l1" + "0" * 77 + "Td>"}

SAMPLES = {
    "au-air": {
        "categories": CLASSES,
        "annotations": [
            {
                "image_name": "1.png",
                "image_width:": 200.0,
                "bbox": [
                    {"top": 20, "left": 10, "height": 40, "width": 40, "class": 0},
                    {"top": 30, "left": 100.5, "height": 50, "width": 19.5, "class": 1},
                ],
            }
        ],
    },
    "cattle": (
        "image\tcount\tx\ty\tw\th\tquality\tid\tconfidence\n"
        "images\\1.png\t2\t10\t20\t40\t40\t0\t\t\t100.5\t30\t19.5\t50\t1\t7\t1\n"
    ),
    "coco": {
        "images": [{"id": 0, "file_name": "1.png", "width": 200, "height": 100}],
        "categories": [{"id": 0, "name": "car"}, {"id": 5, "name": "person"}],
        "annotations": [
            {"image_id": 0, "category_id": 0, "segmentation": _RUN_LENGTHS},
            {"image_id": 0, "category_id": 5, "bbox": [100.5, 30, 19.5, 50], "iscrowd": 0},
        ],
    },
    "corner-text": "10 20 50 60 car\n100.5 30 120 80 person\n",
    "csv": (
        "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "1.png,200,100,car,10,20,50,60\n1.png,200,100,person,100.5,30,120,80\n"
    ),
    "cvat": """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <meta><job><labels><label><name>car</name></label></labels></job></meta>
  <image id="0" name="1.png" width="200" height="100">
    <box label="car" occluded="0" xtl="10.00" ytl="20.00" xbr="50.00" ybr="60.00"/>
    <polygon label="person" points="100.5,30;120,35;110,80"/>
    <tag label="sunny"/>
  </image>
</annotations>
""",
    "dota": (
        "imagesource:GoogleEarth\ngsd:0.146\n"
        "30 20 50 40 30 60 10 40 car 0\n100.5 30 120 30 120 80 100.5 80 person 0\n"
    ),
    "labelme": {
        "shapes": [
            {"label": "car", "points": [[50, 60], [10, 20]], "shape_type": "rectangle"},
            {"label": "person", "points": [[100.5, 30], [120, 35], [110, 80]], "group_id": None},
        ],
        "imagePath": "..\\images\\1.png",
        "imageWidth": 200,
        "imageHeight": 100,
    },
    "mot": "1,1,10,20,40,40,1,0,1\n1,2,100.5,30,19.5,50,1,1,0.5\n",
    "polygon-xml": _VOC.format(
        "<polygon><x1>30</x1><y1>20</y1><x2>50</x2><y2>40</y2><x3>30</x3><y3>60</y3>"
        "<x4>10</x4><y4>40</y4></polygon>",
        _AXIS_ALIGNED,
    ),
    "rotated-xml": _VOC.format(
        "<robndbox><cx>30</cx><cy>40</cy><w>28.28427</w><h>28.28427</h>"
        "<angle>0.7853982</angle></robndbox>",
        _AXIS_ALIGNED,
    ),
    "sot": "10,20,40,40\nNaN,NaN,NaN,NaN\n100.5,30,19.5,50\n",
    "visdrone": "10,20,40,40,1,0,0,0\n100.5,30,19.5,50,1,1,0,2\n",
    "voc": _VOC.format(
        "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>",
        _AXIS_ALIGNED,
    ),
    "xview": {
        "type": "FeatureCollection",
        "features": [
            {
                "geometry": {"coordinates": [[[-90.5, 14.5]]]},
                "properties": {"image_id": "1.png", "type_id": kind, "bounds_imcoords": bounds},
            }
            for kind, bounds in enumerate(["10,20,50,60", "100.5,30,120,80"])
        ],
    },
    "yolo": "0 0.15 0.4 0.2 0.4\n1 0.55125 0.55 0.0975 0.5\n",
    "yolo-obb": "0 0.15 0.2 0.25 0.4 0.15 0.6 0.05 0.4\n1 0.5025 0.3 0.6 0.3 0.6 0.8 0.5025 0.8\n",
    "yolo-polygon": "0 0.05 0.2 0.25 0.3 0.1 0.6\n1 0.5025 0.3 0.6 0.35 0.55 0.8\n",
}
SAMPLES = {
    name: content if isinstance(content, str) else json.dumps(content, indent=1)
    for name, content in SAMPLES.items()
}
