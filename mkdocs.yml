site_name: Latentia
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Which model?: index.md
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
      - Uncertainty: uncertainty.md
      - Findings: findings.md
      - A worked survey: worked-survey.md
      - A worked corpus: worked-corpus.md
      - Input files: input.md
      - Command line: command-line.md
      - Reports: reports.md
      - Model files: model-files.md
      - Threads and clusters: scaling.md
      - API: api.md
  - Evidence:
      - Published results: results.md
      - Calibration: calibration.md
      - Performance: performance.md
  - Architecture: architecture.md
