"""The denoiser, discriminator and classifier of flow images."""
