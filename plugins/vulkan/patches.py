"""Changes to ggml-vulkan."""

PATCHES = [
    # Settings for the validation layer, which we never turn on, need newer headers than Debian 12 has.
    ("ggml-vulkan.cpp", r"(?s)    VkBool32 enable_best_practice = .*?layer_setting_info\(settings\);\n", ""),
    ("ggml-vulkan.cpp", r"extensions, &layer_setting_info\);", "extensions);"),
    # ggml hides software devices, or if they are forced on it, calls them GPUs. List them last, and say what they are.
    (
        "ggml-vulkan.cpp",
        r"(?=        if \(vk_instance.device_indices.empty\(\)\) \{\n            GGML_LOG_INFO)",
        "        for (size_t i = 0; i < devices.size(); i++) {\n"
        "            if (devices[i].getProperties().deviceType == vk::PhysicalDeviceType::eCpu) {\n"
        "                vk_instance.device_indices.push_back(i);\n"
        "            }\n"
        "        }\n",
    ),
    (
        "*.cpp",
        r'snprintf\(description, description_size, "%s", props.deviceName.data\(\)\);',
        'snprintf(description, description_size, "%s%s",\n'
        '    props.deviceType == vk::PhysicalDeviceType::eCpu ? "software: " : "", props.deviceName.data());',
    ),
    # It gives no reason for failing to start, except in a debug build.
    (
        "ggml-vulkan.cpp",
        r'VK_LOG_DEBUG\("ggml_backend_vk_reg\(\) -> Error: (?:System error: )?" << e.what\(\)\);',
        'GGML_LOG_ERROR("%s", e.what());',
    ),
    # These kernels fail an assertion, or read the wrong bytes, if an operand is not aligned as a whole buffer is.
    (
        "ggml-vulkan.cpp",
        r"(?=    const bool uses_bda = \(op->op == GGML_OP_IM2COL )",
        """\
    for (const ggml_tensor * src : op->src) {
        if (!src || ggml_op_is_empty(op->op)) continue;
        const bool attends = op->op == GGML_OP_FLASH_ATTN_EXT && src != op->src[3];
        const bool needs_alignment = attends || op->op == GGML_OP_ARGMAX || op->op == GGML_OP_CONV_2D_DW ||
            op->op == GGML_OP_MUL_MAT || op->op == GGML_OP_SOFT_MAX || op->op == GGML_OP_TOP_K ||
            (op->op == GGML_OP_CPY && ggml_is_quantized(src->type));
        if (needs_alignment && src->view_offs % device->properties.limits.minStorageBufferOffsetAlignment) return false;
        if (attends && !ggml_is_quantized(src->type) && src->nb[1] % 16) return false;
    }
""",
    ),
    # Older lavapipe follows every binding of a set, even one that the shader does not use and whose buffer is gone.
    (
        "ggml-vulkan-common.h",
        r"(?=        ctx->device->device.updateDescriptorSets\(\{ write_descriptor_set \})",
        """\
        std::vector<vk::DescriptorBufferInfo> every_binding;
        if (ctx->device->properties.deviceType == vk::PhysicalDeviceType::eCpu) {
            every_binding.assign(descriptor_buffer_infos);
            every_binding.resize(MAX_PARAMETER_COUNT, *descriptor_buffer_infos.begin());
            write_descriptor_set.setBufferInfo(every_binding);
        }
""",
    ),
]
