"""Leaves out the kernels that speech models never use, which are most of ggml-cuda's build time and size.

What is left out is declined, or done by cuBLAS. Nothing is computed differently.
"""

REMOVED = [
    "template-instances/fattn-mma-*-ncols2_[2348]*.cu",  # for grouped queries
    "template-instances/fattn-mma-*-ncols2_16.cu",
    "template-instances/fattn-tile-*.cu",  # for cards before Turing, which CUDA 13 has dropped
    "fattn-tile.cu",
    "template-instances/mmq-instance-[imn]*.cu",  # all weight types but q4_0, q5_0 and q8_0
    "template-instances/mmq-instance-q[1236]_*.cu",
    "template-instances/mmq-instance-q[45]_[1k].cu",
]

PATCHES = [
    # Attention has heads of 64 or 128, each with its own keys.
    (
        "fattn.cu",
        r"(    const int gqa_ratio = Q->ne\[2\] / K->ne\[2\];\n)(?=    GGML_ASSERT\(Q->ne\[2\] % K->ne\[2\] == 0\);\n)",
        r"\1    if (gqa_ratio != 1 || (K->ne[0] != 64 && K->ne[0] != 128)) return BEST_FATTN_KERNEL_NONE;\n",
    ),
    (
        "fattn.cu",
        r"(?s)(static void ggml_cuda_flash_attn_ext_mma_f16\([^)]*\) \{\n).*?\n\}\n",
        r"\1    if (dst->src[0]->ne[0] == 64) ggml_cuda_flash_attn_ext_mma_f16_switch_ncols1<64, 64, 1>(ctx, dst);\n"
        r"    else ggml_cuda_flash_attn_ext_mma_f16_switch_ncols1<128, 128, 1>(ctx, dst);\n}\n",
    ),
    ("template-instances/fattn-mma-*.cu", r"DECL_FATTN_MMA_F16_CASE\((?!64,|128,).*\n", ""),
    ("fattn.cu", r"ggml_cuda_flash_attn_ext_tile\(ctx, dst\);", 'GGML_ABORT("this card has no tensor cores");'),
    # Other quantised weights go through cuBLAS.
    (
        "mmq.cu",
        r"if \(!mmq_supported\) \{",
        "if (!mmq_supported || (type != GGML_TYPE_Q4_0 && type != GGML_TYPE_Q5_0 && type != GGML_TYPE_Q8_0)) {",
    ),
    ("mmq.cu", r"mul_mat_q_case<GGML_TYPE_(?!Q[458]_0,).*;", 'GGML_ABORT("this weight type is not compiled in");'),
]
