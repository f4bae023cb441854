"""SmolVLM's real weights, in this process."""

from msgspec.structs import replace

from labelengine.captions.annotations import AnnotationSummary
from labelengine.captions.captioner import caption_rows
from labelengine.captions.validation import validate_caption
from labelengine.corpus.rows import EncodedImage
from labelengine.imaging.decoding import encode_jpeg
from labelengine.models.vlm import classify_crops, load_vlm
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from tests.support.caption_rows import SEED, make_row

SETTINGS = Settings(models={"captioner": "HuggingFaceTB/SmolVLM-256M-Instruct"})


def test_smolvlm_classifies_a_boat(boat):
    vlm = load_vlm(SETTINGS, "captioner")
    ((name, probability),) = classify_crops(vlm, [boat], ["car", "boat", "dog"])
    assert name == "boat"
    assert 0.3 < probability < 1


def test_smolvlm_captions_a_boat_and_its_rider(boat, tmp_path):
    row = make_row([("boat", 150, 150), ("person", 150, 170)])
    row = replace(row, image=EncodedImage(encode_jpeg(boat), "boat.jpg"))
    (result,) = caption_rows([row], StageContext(tmp_path, tmp_path, SETTINGS), SEED)
    assert result.caption_by == "HuggingFaceTB/SmolVLM-256M-Instruct"
    assert validate_caption(result.caption, AnnotationSummary(row, SEED)).passed
    assert {number for phrase in result.phrases for number in phrase.objects} == {0, 1}
