"""COCO mAP of a bundle, beside its original's."""
