"""Fine-tune Hugging Face's DETR on any detection dataset, and print its COCO scores."""

import torch
from training import open_splits, parse_arguments, print_scores, to_device, train
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

import feedline as fl
from feedline import collate as C, transforms as T


def build(classes: list[str], small: bool) -> DetrForObjectDetection:
    names = dict(enumerate(classes))
    if not small:
        return DetrForObjectDetection.from_pretrained(
            "facebook/detr-resnet-50", id2label=names, ignore_mismatched_sizes=True
        )
    backbone = ResNetConfig(embedding_size=16, hidden_sizes=[16, 32, 64], depths=[1, 1, 1])
    sizes = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 30}
    return DetrForObjectDetection(DetrConfig(backbone_config=backbone, id2label=names, **sizes))


def main() -> None:
    arguments = parse_arguments(__doc__)
    torch.manual_seed(0)
    train_data, val_data = open_splits(arguments)
    model = build(train_data.classes, arguments.small)
    resize = T.Resize(arguments.size, max_size=arguments.size * 5 // 3)

    collate = C.Detr(normalize=True, transforms=[resize, T.RandomHorizontalFlip()])
    loader = fl.DataLoader(train_data, arguments.batch_size, shuffle=True, collate_fn=collate)
    train(model, loader, lambda batch: model(**batch).loss, arguments)

    collate, predictions = C.Detr(normalize=True, transforms=[resize]), []
    with torch.no_grad():
        for batch in fl.DataLoader(val_data, arguments.batch_size, collate_fn=collate):
            outputs = model(to_device(batch["pixel_values"]), to_device(batch["pixel_mask"]))
            predictions += collate.restore(outputs, batch)
    print_scores(val_data, predictions)


if __name__ == "__main__":
    main()
