import numpy as np

from labelengine.labelling.zero_shot import CropSpec, embed_boxes
from labelengine.models.hub import locate_model
from labelengine.models.siglip import load_siglip
from tests.support.builds import make_image

SIGLIP = "google/siglip2-base-patch16-224"


def test_an_embedding_does_not_depend_on_the_batch():
    image, boxes = make_image(0), [(10, 10, 60, 40), (70, 20, 90, 100), (0, 0, 160, 120)]
    together = embed_boxes(locate_model(SIGLIP), image, boxes, CropSpec(5, 1.3, False))
    alone = embed_boxes(locate_model(SIGLIP), image, boxes[1:2], CropSpec(5, 1.3, False))
    np.testing.assert_allclose(alone[0], together[1], atol=1e-5)
    assert together[0] @ together[1] < 0.99


def test_the_encoder_equals_the_stock_encoder_at_the_training_size():
    import torch

    siglip, image = load_siglip(locate_model(SIGLIP)), make_image(0, (224, 224))
    pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.inference_mode():
        stock = siglip._model.vision_model(pixels.to(siglip._model.device)).pooler_output[0]
    assert siglip.embed_crops([image])[0] @ (stock / stock.norm()).float().cpu().numpy() > 0.999
