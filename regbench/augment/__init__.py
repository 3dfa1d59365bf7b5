"""Operations on many images at once, each image with its own draw, and the policies that choose among them."""
