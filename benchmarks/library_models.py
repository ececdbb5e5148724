"""The models that `models.py` runs, with tiny configurations.

A model is an expression that builds it from the library's names, and the shapes of its inputs.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Library:
    framework: str
    migrated: tuple[str, ...]
    """Patterns for the files that are copied and migrated."""
    imports: str
    models: dict[str, tuple[tuple[int, ...], ...]]
    bare: tuple[str, ...] = ()
    """Packages whose `__init__.py` is not run, because it imports the whole library."""
    absent: tuple[str, ...] = ()
    """Modules that the models do not need, and that are missing here or go online."""


def _taking(*shapes: tuple[int, ...], models: str) -> dict[str, tuple[tuple[int, ...], ...]]:
    return {line.strip(): shapes for line in models.strip().splitlines()}


_TIMM = """
    beit convit convnext coat edgenext eva focalnet metaformer
    mlp_mixer swin_transformer swin_transformer_v2 vision_transformer xcit
""".split()  # noqa: SIM905
_SMALL_VIT = "img_size=32, patch_size=8, embed_dim=32, depth=1, num_heads=2, num_classes=3"
_SMALL_MAE = "16, 16, 1, 2, 0.5, 16, 16, 1, 2, spatial_dims=2"
_SMALL_SWIN = (
    "img_size=32, embed_dim=16, depths=(2, 2), num_heads=(2, 2), window_size=4, num_classes=3"
)

_BACKBONE = """
import keras_applications

parts = keras.backend, keras.layers, keras.models, keras.utils
keras_applications.get_submodules_from_kwargs.return_value = parts

from segmentation_models.backbones.backbones_factory import Backbones
from segmentation_models.models import fpn, linknet, pspnet, unet

def backbone(name, input_shape, **options):
    hidden = image = keras.Input(input_shape)
    for level in range(5):
        hidden = keras.layers.Conv2D(4, 3, 2, "same", name=f"level{level}")(hidden)
    return keras.Model(image, hidden)

Backbones.get_backbone = backbone
Backbones.get_feature_layers = lambda name, n: [f"level{3 - level}" for level in range(n)]
given = dict(input_shape=(96, 96, 3), classes=2, activation="softmax")
"""

LIBRARIES = {
    "keras-unet": Library(
        "keras3",
        ("keras_unet/**/*.py",),
        "from keras_unet.models import custom_unet, custom_vnet, satellite_unet, vanilla_unet",
        _taking(
            (1, 16, 16, 3),
            models="""
            custom_unet((16, 16, 3), filters=4, num_layers=2)
            custom_unet((16, 16, 3), 3, filters=4, num_layers=1, upsample_mode="simple")
            satellite_unet((16, 16, 3), num_layers=2)
            """,
        )
        | {"vanilla_unet((28, 28, 3), filters=4, num_layers=1)": ((1, 28, 28, 3),)}
        | {"custom_vnet((8, 8, 8, 1), filters=2, num_layers=1)": ((1, 8, 8, 8, 1),)},
    ),
    "segmentation-models": Library(
        "tf_keras",
        ("segmentation_models/**/*.py",),
        _BACKBONE,
        _taking(
            (1, 96, 96, 3),
            models="""
            unet.Unet(decoder_filters=(4,) * 5, **given)
            linknet.Linknet(decoder_filters=(4,) * 5, **given)
            fpn.FPN(pyramid_block_filters=4, **given)
            pspnet.PSPNet(psp_conv_filters=4, **given)
            """,
        ),
        bare=("segmentation_models",),
        absent=(
            "keras_applications",
            "segmentation_models.backbones.backbones_factory",
        ),
    ),
    "monai": Library(
        "torch",
        ("monai/networks/**/*.py",),
        "from monai.networks.nets import *\nfrom monai.networks import blocks, layers",
        _taking(
            (2, 1, 32, 32),
            models="""
            UNet(2, 1, 2, (4, 8), (2,), num_res_units=1)
            AttentionUnet(2, 1, 2, (4, 8), (2,))
            BasicUNet(2, 1, 2, (4,) * 6)
            BasicUNetPlusPlus(2, 1, 2, (4,) * 6)
            DynUNet(2, 1, 2, (3, 3, 3), (1, 2, 2), (2, 2), (4, 8, 8))
            SegResNet(2, 8, 1, 2)
            SegResNetDS(2, 8, 1, 2, blocks_down=(1, 1))
            VNet(2, 1, 2)
            HighResNet(2, 1, 2)
            DenseNet(2, 1, 2, 4, 4, (1, 1))
            ResNet("basic", [1] * 4, [4] * 4, 2, 1, num_classes=2)
            AutoEncoder(2, 1, 1, (4, 8), (2, 2))
            VarAutoEncoder(2, (1, 32, 32), 1, 4, (4, 8), (2, 2))
            AutoencoderKL(2, 1, 1, 1, (4, 4), (False, True), 2, 2)
            VQVAE(2, 1, 1, (4, 4), 1, (4, 4), ((2, 4, 1, 1),) * 2, ((2, 4, 1, 1, 0),) * 2, 8, 4)
            Classifier((1, 32, 32), 2, (4, 8), (2, 2))
            PatchDiscriminator(2, 4, 1, num_layers_d=2)
            RegUNet(2, 1, 4, 2)
            MedNeXt(2, 4, 1, 2, blocks_down=(1, 1), blocks_bottleneck=1, blocks_up=(1, 1))
            ViT(1, 32, 8, 16, 16, 1, 2, pos_embed_type="sincos", spatial_dims=2)
            ViTAutoEnc(1, 32, 16, 1, 4, 16, 16, 1, 2, spatial_dims=2)
            UNETR(1, 2, 32, 4, 16, 16, 2, spatial_dims=2)
            layers.GaussianFilter(2, 1.0)
            """,
        )
        | {"SwinUNETR(1, 2, feature_size=12, spatial_dims=2)": ((1, 1, 64, 64),)}
        | {"DiffusionModelUNet(2, 1, 1, 1, (8, 8), (False, True), 4)": ((2, 1, 8, 8), (2,))}
        | {f"MaskedAutoEncoderViT(1, 32, 8, {_SMALL_MAE})": ((2, 1, 32, 32),)}
        | {"VoxelMorph(spatial_dims=2)": ((1, 1, 32, 32), (1, 1, 32, 32))},
        bare=("monai",),
        absent=(
            "monai.apps.utils",
            "monai.transforms.spatial.functional",
            "monai.transforms.utils",
        ),
    ),
    "ultralytics": Library(
        "torch",
        ("ultralytics/nn/modules/*.py",),
        "from ultralytics.nn.modules import block, conv, transformer",
        _taking(
            (2, 64, 8, 8),
            models="""
            block.C2f(64, 16)
            block.C3Ghost(64, 16)
            block.C3TR(64, 16)
            block.SPPF(64, 16)
            block.ADown(64, 16)
            block.Attention(64, 2)
            block.A2C2f(64, 64)
            block.Proto(64, 8, 4)
            conv.CBAM(64)
            transformer.AIFI(64, 16, 2)
            transformer.LayerNorm2d(64)
            """,
        )
        | {"block.DFL(4)": ((2, 16, 8),)},
        bare=("ultralytics", "ultralytics.nn", "ultralytics.nn.modules"),
        absent=("ultralytics.utils", "ultralytics.utils.torch_utils"),
    ),
    "timm": Library(
        "torch",
        ("timm/layers/*.py", *(f"timm/models/{name}.py" for name in _TIMM)),
        f"from timm.models import {', '.join(_TIMM)}",
        _taking(
            (2, 3, 32, 32),
            models=f"""
            vision_transformer.VisionTransformer({_SMALL_VIT})
            beit.Beit({_SMALL_VIT}, use_rel_pos_bias=True)
            eva.Eva({_SMALL_VIT}, use_rot_pos_emb=True)
            eva.Eva({_SMALL_VIT}, use_rot_pos_emb=True, rope_type="mixed")
            convit.ConVit({_SMALL_VIT.replace("heads=2", "heads=4")}, local_up_to_layer=1)
            xcit.Xcit({_SMALL_VIT}, cls_attn_layers=1)
            swin_transformer.SwinTransformer({_SMALL_SWIN})
            swin_transformer_v2.SwinTransformerV2({_SMALL_SWIN})
            mlp_mixer.MlpMixer(3, 32, patch_size=8, num_blocks=1, embed_dim=16)
            convnext.ConvNeXt(3, 3, depths=(1,) * 4, dims=(8,) * 4, use_grn=True)
            edgenext.EdgeNeXt(3, 3, dims=(16,) * 4, depths=(2,) * 4, heads=(2,) * 4)
            focalnet.FocalNet(3, 3, embed_dim=8, depths=(1,) * 4)
            metaformer.MetaFormer(3, 3, depths=(1,) * 4, dims=(8,) * 4)
            coat.CoaT(32, 4, 3, 3, (16,) * 4, (1,) * 4)
            """,
        ),
        bare=("timm", "timm.models"),
        absent=("torchvision", "torchvision.ops", "torchvision.ops.misc", "timm.data"),
    ),
}
