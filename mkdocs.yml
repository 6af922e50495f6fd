site_name: Latentia
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start:
      - Which model?: index.md
      - A first tutorial: tutorial.md
  - Worked jobs:
      - A survey: worked-survey.md
      - A corpus: worked-corpus.md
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
  - Reference:
      - API: api.md
  - Appendix:
      - Model files: model-files.md
      - Architecture: architecture.md
