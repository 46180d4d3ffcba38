"""The parameters of verification and ranking. They apply at query time, so changing one needs no refit."""

from dataclasses import dataclass

from retrieval.query import SHORTLIST_SIZE


@dataclass(frozen=True)
class CueConfig:
    weight: float
    # Added to the standard deviation, so that small differences in a short list do not give large z-scores.
    min_deviation: float


@dataclass(frozen=True)
class RankingConfig:
    # --- Retrieval
    # The number of items that are re-ranked.
    shortlist_size: int = SHORTLIST_SIZE
    # Neighbouring windows of one cloth tend to be retrieved together.
    region_rows_per_item: int = 3
    text_candidate_count: int = 100
    # For instance matching. The style space retrieves most cloths. Windows, which also encode colour,
    # retrieve the rest and close-ups.
    style_row_count: int = 48
    detail_row_count: int = 128
    # Numbers of distinct images that are verified: the top by score, by window and by style.
    verification_counts: tuple[int, int, int] = (12, 12, 8)

    # --- Geometric verification
    # Only this many top candidates are also matched against the intensity-inverted query.
    max_inverted_candidates: int = 5
    max_failures: int = 6
    screening_stride: int = 2
    # Most true matches score at least twice this threshold, and most non-matches score below it.
    min_screening_score: float = 1
    seed_count: int = 48
    # Descriptors of unrelated keypoints on a patterned cloth often reach this cosine similarity.
    chance_similarity: float = 0.7
    # Maximum relative deviation of a correspondence's rotation and scale from the global estimate.
    pose_tolerance: float = 0.35
    # Inlier radius of each iteration, as a fraction of the query's size. It shrinks as the warp converges.
    search_radii: tuple[float, ...] = (0.06, 0.04, 0.025)
    min_inliers: int = 8
    min_support: float = 4
    # Minimum inlier hull area, as a fraction of the query's or the candidate's ROI. A logo covers less.
    min_area: float = 0.08
    # Beyond these, a match is described as "turned" or as "cropped".
    min_rotation_degrees: float = 8
    max_shared_area: float = 0.85

    # --- Photometric verification
    # Folds displace the pattern by up to this many thumbnail pixels from the warp's prediction.
    max_shift: int = 2
    window_size: int = 11
    min_samples: int = 30
    # Minimum overlap, as a fraction of the query or of the candidate.
    min_overlap: float = 0.25
    # Minimum ratio of saturations that is attributed to a difference between cameras.
    min_saturation_ratio: float = 0.6
    # The first threshold lets a match affect the ranking; the second reports it to the user as verified.
    min_confidence: float = 0.8
    verified_confidence: float = 0.9

    # --- Instance scoring
    texture_cue: CueConfig = CueConfig(weight=1, min_deviation=0.02)
    colour_cue: CueConfig = CueConfig(weight=1, min_deviation=0.05)
    siglip_cue: CueConfig = CueConfig(weight=1.6, min_deviation=0.005)
    # Minimum margins between the top score and that of the best different cloth.
    same_cloth_margin: float = 0.4
    likely_margin: float = 0.9
    likely_margin_with_pattern: float = 0.25
    # SigLIP 2 is skipped at or above this margin, where it almost never changes the result.
    early_exit_margin: float = 1.5
    # SigLIP 2 is used only if this many top candidates all have embeddings; otherwise a new image could
    # never rank first.
    siglip_required_top_k: int = 5
    # Two images of one pattern are the same cloth at or above the first colour similarity, and clearly
    # different colourways below the second.
    same_colours_similarity: float = 0.99
    different_colours_similarity: float = 0.9
    # Weights of a deficit in geometric quality, for a duplicate and for a colourway.
    duplicate_weight: float = 2.5
    colourway_weight: float = 0.1

    # --- Out-of-domain detection
    # A query is out of domain if no image reaches this cosine in the subject space.
    min_in_domain_similarity: float = 0.59
    # If the SigLIP 2 cosine reaches the first value, the subject cosine needs to reach only the second.
    siglip_in_domain_similarity: float = 0.7
    min_subject_with_siglip: float = 0.5
    # Above the first value, a subject cosine, the query was photographed like the catalogue images. A true
    # match then has nearly the best texture score, so a candidate that trails by more than the second value
    # matches only in colour.
    catalogue_like_similarity: float = 0.84
    max_texture_gap: float = 0.06
    # The first rows nearly always show that a query is in domain, which avoids fetching the remainder.
    domain_check_batch_size: int = 10

    # --- Re-ranking
    # Weight of the similarity to the matched images (query expansion). The remainder goes to the query image.
    expansion_weight: float = 0.6
    text_weight: float = 0.5
    diffusion_neighbour_count: int = 10
    continue_probability: float = 0.9
    # A candidate whose similarity is this far below the maximum has 1/e of its diffusion seed weight.
    seed_temperature: float = 0.07
    judgment_noise: float = 0.1
    # A judgment's influence decays by a factor of e for each 1 / kernel_sharpness of cosine distance.
    kernel_sharpness: float = 2

    # --- Style classification
    ridge_penalty: float = 0.05
    # An image belongs to an unlabelled style if a neighbourhood that is expected to hold this many labels
    # holds at most one.
    expected_labels: int = 6
    # The fraction of a known style's queries that may be rejected as too distant from every labelled image.
    rejection_rate: float = 0.03
    # The prior of the calibration, which dominates when there are few labels.
    prior_inverse_temperature: float = 6
    # A classifier trained on few shortlist labels is unreliable. It has half weight at this label count.
    labels_for_half_weight: int = 20
    min_style_probability: float = 0.1

    # --- Colourway grouping
    # Cosine similarities above which two images share a design. Between the two thresholds, different batiks
    # of one motif are as similar as the colourways of a saree, but colourways also have equal prices.
    colourway_threshold: float = 0.8
    equal_price_colourway_threshold: float = 0.62


DEFAULT_CONFIG = RankingConfig()
