"""Files that are not plain text, as a model can take them: images, PDFs and notebooks."""
