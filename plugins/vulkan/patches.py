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
]
