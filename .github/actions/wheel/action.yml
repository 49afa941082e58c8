name: wheel
description: Builds core, the CPU plugin and one more plugin with cibuildwheel, and tries them together.

inputs:
  plugin:
    description: The plugin's folder name.
    required: true

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      with:
        python-version-file: .python-version
    # An older glslc leaves out the cooperative-matrix and integer-dot shaders that make real GPUs fast.
    - if: runner.os == 'Linux' && inputs.plugin == 'vulkan'
      uses: mamba-org/setup-micromamba@v3
      with:
        micromamba-root-path: /tmp/conda
        environment-name: vulkan
        # A newer glslang writes instructions that conda-forge's spirv-tools cannot optimise.
        create-args: shaderc glslang=16.3 spirv-headers libvulkan-headers libvulkan-loader
    - if: runner.os == 'Linux' && inputs.plugin == 'vulkan'
      shell: bash
      run: |
        echo "VULKAN_SDK=/host/tmp/conda/envs/vulkan" >> "$GITHUB_ENV" # as cibuildwheel's container sees it
        sudo apt-get update && sudo apt-get install -y mesa-vulkan-drivers
    - if: runner.os == 'Windows' && inputs.plugin == 'vulkan'
      shell: bash
      run: |
        choco install vulkan-sdk --no-progress -y
        echo "VULKAN_SDK=$(cygpath -w /c/VulkanSDK/*)" >> "$GITHUB_ENV"
    - if: runner.os == 'Windows'
      uses: ilammy/msvc-dev-cmd@v1
    - shell: bash
      env:
        PLUGIN: ${{ inputs.plugin }}
      run: |
        python -m pip install cibuildwheel
        scripts/release-wheels "$PLUGIN"
    - uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.plugin }}-${{ runner.os }}-${{ runner.arch }}
        path: wheelhouse/transcribe_*.whl
