"""The keys of a cfg that no layer reads: those that only training uses, and those that must stop the conversion."""

from .cfg import Section

_TRAINING = {
    "net": """adam adversarial_lr angle aspect attention augment_speed b1 b2 badlabels_rejection_percentage batch blur
        burn_in contrastive contrastive_color contrastive_jit_flip cutmix decay dynamic_minibatch ema_alpha eps
        equidistant_point exposure flip gamma gaussian_noise hue inputs label_smooth_eps learning_rate_min loss_scale
        max_batches max_chart_loss max_crop min_crop mixup momentum mosaic mosaic_bound num_sigmas_reject_badlabels
        optimized_memory policy power resize_step saturation scale scales seq_scales sequential_subdivisions sgdr_cycle
        sgdr_mult step steps subdivisions time_steps track try_fix_nan unsupervised use_cuda_graph weights_reject_freq
        workspace_size_limit_mb""",
    "convolutional": "angle assisted_excitation dot grad_centr reverse stream wait_stream",
    "route": "stream wait_stream",
    "dropout": "dropblock dropblock_size_abs dropblock_size_rel probability",
    "yolo": """beta_nms cls_normalizer counters_per_class delta_normalizer dets_for_show dets_for_track embedding_layer
        focal_loss ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps max
        max_delta obj_normalizer objectness_smooth random resize show_details sim_thresh track_ciou_norm
        track_history_size truth_thresh uc_normalizer""",
    "region": """absolute bias_match class_scale coord_scale focal_loss jitter log mask_scale max noobject_scale
        object_scale random rescore resize sqrt thresh""",
}
_TRAINING_ANYWHERE = "burnin_update clip dont_update learning_rate onlyforward stopbackward train_only_bn"
# Features that trtfit lacks, by the value that switches each off.
_OFF = {
    "0": """antialiasing bin_output binary classfix coordconv dontload dontloadscales flipped maxpool_depth
        maxpool_zero_nonmax reverse rotate stretch stretch_sway sway xnor""",
    "4": "coords",
    "none": "weights_normalization weights_type",
}


def unread(section: Section) -> list[str]:
    """The keys that could change the result, and that the section's reader has not asked for."""
    harmless = {*_TRAINING.get(section.kind, "").split(), *_TRAINING_ANYWHERE.split(), *section.used}
    return [
        key
        for key, (text, _) in section.entries.items()
        if key not in harmless and key not in _OFF.get(text, "").split()
    ]
