"""NVIDIA's Parakeet: a FastConformer with a transducer or a CTC head."""

from transcribe.plugin import FamilyOffer, hookimpl


@hookimpl
def transcribe_families() -> FamilyOffer:
    return FamilyOffer(
        model_types=["parakeet_tdt", "parakeet_rnnt", "parakeet_ctc"],
        convert=f"{__name__}.convert:convert_checkpoint",
        load=f"{__name__}.family:Parakeet",
        short_names={"parakeet-v3": "nvidia/parakeet-tdt-0.6b-v3"},
    )
