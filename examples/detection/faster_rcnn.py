"""Train torchvision's Faster R-CNN on any detection dataset, and print its COCO scores."""

import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from training import open_splits, parse_arguments, print_scores, to_device, train

import feedline as fl
from feedline import collate as C, transforms as T

SMALL = {"rpn_post_nms_top_n_train": 32, "rpn_post_nms_top_n_test": 8, "box_batch_size_per_image": 8}


def build(detector: type[FasterRCNN], classes: int, size: int, small: bool) -> FasterRCNN:
    if small:
        backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=None, trainable_layers=5)
    else:
        backbone = resnet_fpn_backbone(backbone_name="resnet50", weights="DEFAULT")
    # One class more, for the background.
    return detector(backbone, classes + 1, min_size=size, max_size=size * 5 // 3, **(SMALL if small else {}))


def main(detector: type[FasterRCNN], masks: bool, description: str) -> None:
    arguments = parse_arguments(description)
    torch.manual_seed(0)
    train_data, val_data = open_splits(arguments)
    model = build(detector, len(train_data.classes), arguments.size, arguments.small)
    # The model would resize too, but only after every pixel was decoded and copied.
    resize = T.Resize(arguments.size, max_size=arguments.size * 5 // 3)

    collate = C.Torchvision(masks=masks, transforms=[resize, T.RandomHorizontalFlip()])
    loader = fl.DataLoader(train_data, arguments.batch_size, shuffle=True, collate_fn=collate)
    train(model, loader, lambda batch: sum(model(*batch).values()), arguments)

    collate, predictions = C.Torchvision(transforms=[resize]), []
    with torch.no_grad():
        for images, targets in fl.DataLoader(val_data, arguments.batch_size, collate_fn=collate):
            predictions += collate.restore(model(to_device(images)), targets)
    print_scores(val_data, predictions, "segm" if masks else "bbox")


if __name__ == "__main__":
    main(FasterRCNN, masks=False, description=__doc__)
