site_name: Latentia
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/api/runtime_docstrings.py]
            preload_modules: [sklearn]  # for the methods that estimators inherit from it
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            # Fitted attributes are listed in their class's docstring.
            filters: ["!^_", "!_$", "!^get_metadata_routing$", "!^set_output$"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - Which model?: index.md
      - A first tutorial: tutorial.md
  - Worked jobs:
      - A survey: worked-survey.md
      - A corpus: worked-corpus.md
      - Photographs: worked-images.md
      - Symptoms: worked-causes.md
      - Similarities: worked-similarities.md
      - A stream: worked-stream.md
  - Models:
      - Clusters: models/mixtures.md
      - Topic trees: models/topic-trees.md
      - Flat topics: models/lda.md
      - Features: models/features.md
      - Hidden causes: models/causes.md
      - Similarities: models/similarity.md
      - Streams: models/streams.md
      - Priors: models/priors.md
  - Using it:
      - Input files: input.md
      - Command line: command-line.md
      - Uncertainty: uncertainty.md
      - Findings: findings.md
      - Reports: reports.md
      - Threads and clusters: scaling.md
  - Evidence:
      - Published results: results.md
      - Calibration: calibration.md
      - Performance: performance.md
  - API reference:
      - Overview: api.md
      - CRPMixture: api/CRPMixture.md
      - LDA: api/LDA.md
      - HierarchicalLDA: api/HierarchicalLDA.md
      - LatentFeatures: api/LatentFeatures.md
      - HiddenCauses: api/HiddenCauses.md
      - AdditiveClustering: api/AdditiveClustering.md
      - StreamingMixture: api/StreamingMixture.md
      - StreamingFeatures: api/StreamingFeatures.md
      - api/functions.md
      - api/objects.md
      - api/likelihoods.md
      - api/priors.md
      - api/datasets.md
  - Appendix:
      - Model files: model-files.md
      - Architecture: architecture.md
