"""Train torchvision's Mask R-CNN on a dataset with masks, and print its COCO scores.

It is the Faster R-CNN example with another model, and `C.Torchvision(masks=True)`.
"""

from faster_rcnn import main
from torchvision.models.detection import MaskRCNN

if __name__ == "__main__":
    main(MaskRCNN, masks=True, description=__doc__)
