name: Release

on:
  push:
    tags: ["v*.*.*"]

permissions:
  contents: read

jobs:
  image:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        target: [triton, full]
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - name: Build and try the image
        run: |
          docker build --target "$TARGET" --tag candidate .
          test "$(docker run --rm candidate --version)" = "perf-sarif, version ${GITHUB_REF_NAME#v}"
          docker run --rm --network none --volume "$PWD/examples:/src:ro" candidate scan rms_norm.py
        env:
          TARGET: ${{ matrix.target }}
      # The images hold NVIDIA's tools. Read "Publishing" in docs/container.md before making the package public.
      - name: Publish
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$TARGET
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag candidate "$image"
          docker push "$image"
        env:
          TARGET: ${{ matrix.target }}
          TOKEN: ${{ github.token }}
