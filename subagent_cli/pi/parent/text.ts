/** Text made safe and fitted to a width. */
import { truncateToWidth } from "@earendil-works/pi-tui";

/** A child's text is shown, not obeyed. */
export function inert(text: string): string {
	return text.replace(/[\x00-\x1f\x7f-\x9f\u2028\u2029]/g, " ");
}

export function fit(text: string, width: number): string {
	return truncateToWidth(text, Math.max(0, width), "…", true);
}
