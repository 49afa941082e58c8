// An audio worklet that posts the microphone as 16-bit PCM, in chunks of 2048 samples.
registerProcessor("recorder", class extends AudioWorkletProcessor {
  chunk = new Int16Array(2048);
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.chunk.length) {
        this.port.postMessage(this.chunk.slice());
        this.filled = 0;
      }
    }
    return true;
  }
});
